description: The built-in rules. A tool that ran without a verdict stops the sandbox.
extends: open
on_tamper: stop
network: {admits: indexes, large_upload_mb: 10}
