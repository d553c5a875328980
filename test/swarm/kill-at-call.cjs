// Preloaded with `--require`. Sends SIGKILL to the process just before its KILL_AT_CALL-th rename, link or removal of an
// existing path under KILL_DIRECTORY.
const fs = require('node:fs');
const { syncBuiltinESMExports } = require('node:module');

let callCount = 0;
for (const name of ['renameSync', 'linkSync', 'rmSync', 'unlinkSync']) {
  const original = fs[name];
  fs[name] = (file, ...args) => {
    const isCounted =
      String(file).startsWith(process.env.KILL_DIRECTORY) && (name !== 'renameSync' || fs.existsSync(file));
    if (isCounted && ++callCount === Number(process.env.KILL_AT_CALL)) process.kill(process.pid, 'SIGKILL');
    return original(file, ...args);
  };
}
syncBuiltinESMExports();
