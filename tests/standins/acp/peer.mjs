// An editor and an agent made with the official ACP SDK, which checks each frame against the schema.
//
//   peer.mjs agent              does the steps that each prompt lists, and says how each one ended
//   peer.mjs editor COMMAND...  runs COMMAND, sends the prompts on standard input, and prints all it saw

import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";

const stream = (output, input) => acp.ndJsonStream(Writable.toWeb(output), Readable.toWeb(input));
const [role, program, ...args] = process.argv.slice(2);

function agent() {
  acp
    .agent({ name: "agent" })
    .onRequest("initialize", () => ({ protocolVersion: acp.PROTOCOL_VERSION }))
    .onRequest("session/new", () => ({ sessionId: "s" }))
    .onRequest("session/prompt", async ({ params: { sessionId, prompt }, client }) => {
      const endings = [];
      for (const [method, params] of JSON.parse(prompt[0].text)) {
        const send = method === "session/update" ? "notify" : "request";
        const ending = client[send](method, { sessionId, ...params });
        endings.push(await ending.catch(({ code, message }) => ({ code, message })));
      }
      return { stopReason: "max_tokens", _meta: { endings } };
    })
    .connect(stream(process.stdout, process.stdin));
}

async function editor() {
  const child = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
  const answers = {
    "fs/read_text_file": { content: "text" },
    "fs/write_text_file": {},
    "terminal/create": { terminalId: "t" },
    "terminal/output": { output: "", truncated: false },
    "elicitation/create": { action: "accept" },
    "session/request_permission": { outcome: { outcome: "selected", optionId: "yes" } },
  };
  const seen = { calls: [], updates: [], turns: [] };
  const answer = (method, result) => () => (seen.calls.push(method), result);
  const app = acp.client({ name: "editor" });
  Object.entries(answers).forEach(([method, result]) => app.onRequest(method, answer(method, result)));
  app.onRequest("_example/run", (params) => params, answer("_example/run", {}));
  app.onNotification("session/update", ({ params }) => void seen.updates.push(params.update));

  await app.connectWith(stream(child.stdin, child.stdout), async (context) => {
    await context.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION });
    const { sessionId } = await context.request("session/new", { cwd: process.cwd(), mcpServers: [] });
    for (const text of JSON.parse(readFileSync(0, "utf8"))) {
      seen.turns.push(await context.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] }));
    }
  });
  child.stdin.end();
  console.log(JSON.stringify(seen));
}

await (role === "agent" ? agent() : editor());
