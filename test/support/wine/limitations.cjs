// Preloaded into each Node process under Wine. A call that Wine cannot serve fails at once and is logged, so that
// `skip-limitations.ts` reports its test as skipped.
const childProcess = require('node:child_process');
const fs = require('node:fs');

const logFile = process.env.ROUNDHOUSE_TEST_WINE_LOG;

function rejectCalls(module, name, limitation, isAffected = () => true) {
  const original = module[name];
  module[name] = (...args) => {
    if (!isAffected(...args)) return original(...args);
    if (logFile) fs.writeFileSync(logFile, limitation);
    throw new Error(limitation);
  };
}

const NO_LINKS = 'Wine has no symlinks or junctions';
rejectCalls(fs, 'symlinkSync', NO_LINKS);
rejectCalls(fs.promises, 'symlink', NO_LINKS);
const NO_SHELL = 'Git Bash hangs in fork under Wine';
rejectCalls(childProcess, 'spawn', NO_SHELL, (file) => file.endsWith('bash.exe'));
// Git starts the other end of a transfer through `sh`.
const isTransfer = (file, args) =>
  file === 'git' && args.some((arg) => /^(clone|fetch|pull|push|submodule)$/.test(arg));
rejectCalls(childProcess, 'execFileSync', NO_SHELL, isTransfer);

// Wine fails a connection that sets a keep-alive delay, as undici's do.
const net = require('node:net');
const { connect } = net;
net.Socket.prototype.setKeepAlive = function () {
  return this;
};
net.connect = (options, ...args) => connect(options?.keepAlive ? { ...options, keepAlive: false } : options, ...args);
require('node:module').syncBuiltinESMExports();
