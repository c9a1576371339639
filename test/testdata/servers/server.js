// An HTTP server that drains on SIGTERM, unless its argument is --no-handler.
import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { promisify } from "node:util";

async function readInput() {
  if (process.env.USE_SUBPROCESS) {
    return (await promisify(execFile)("head", ["-n", "1", "input.fifo"])).stdout;
  }
  return readFile("input.fifo");
}

const server = createServer(async (_request, response) => response.end(await readInput().catch(String)));

if (!process.argv.includes("--no-handler")) {
  // With once(), a duplicate SIGTERM terminates the process.
  process.once("SIGTERM", () => server.close(() => console.log("drained")));
}
process.on("SIGHUP", () => console.log("reloaded"));
server.listen(process.env.PORT, "127.0.0.1", () => console.log("listening"));
