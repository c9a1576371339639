// See main.go.
const { spawn } = require("node:child_process");
const { writeSync } = require("node:fs");
const { createServer } = require("node:net");

const [mode, program, ...args] = process.argv.slice(2);
const child = spawn(program, args, { stdio: [0, 1, 2, 3] }).on("exit", () => process.exit(0));
if (mode !== "default") {
  for (const name of ["SIGHUP", "SIGINT", "SIGUSR1", "SIGTERM"]) {
    process.on(name, (_, number) => {
      writeSync(3, `launcher received ${number}\n`);
      if (mode === "forward" && (name === "SIGTERM" || name === "SIGINT")) child.kill(name);
    });
  }
}
const reportReady = () => writeSync(3, "launcher ready\n");
if (mode === "listen") createServer().listen(0, "127.0.0.1", reportReady);
else reportReady();
