# Services that take data from anyone and hand it to anyone. The `open` pack refuses these names and
# the names below them. The list stops the careless case; it cannot be complete.

a paste site:
  - bpa.st
  - controlc.com
  - dpaste.com
  - dpaste.org
  - hastebin.com
  - ix.io
  - justpaste.it
  - paste.debian.net
  - paste.ee
  - paste.rs
  - pastebin.com
  - privatebin.net
  - rentry.co
  - sprunge.us
  - termbin.com

a file drop:
  - 0x0.st
  - bashupload.com
  - catbox.moe
  - file.io
  - filebin.net
  - gofile.io
  - oshi.at
  - pixeldrain.com
  - temp.sh
  - tmpfiles.org
  - transfer.sh
  - uguu.se

a webhook catcher:
  - beeceptor.com
  - burpcollaborator.net
  - dnslog.cn
  - interact.sh
  - m.pipedream.net
  - oast.fun
  - oast.live
  - oast.me
  - oast.online
  - oast.pro
  - oast.site
  - oastify.com
  - postb.in
  - requestbin.com
  - requestcatcher.com
  - requestrepo.com
  - webhook.site

a tunnel:
  - bore.pub
  - devtunnels.ms
  - lhr.life
  - loca.lt
  - localhost.run
  - localtunnel.me
  - ngrok-agent.com
  - ngrok-free.app
  - ngrok-free.dev
  - ngrok.app
  - ngrok.dev
  - ngrok.io
  - onion
  - pinggy.io
  - pinggy.link
  - serveo.net
  - trycloudflare.com
  - ts.net
