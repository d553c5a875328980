// Preloaded into each measured process, to report its CPU time and memory over IPC.
process.on('message', ({ collect }) => {
  if (collect) globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  const { user, system } = process.cpuUsage();
  process.send({
    cpuMs: (user + system) / 1000,
    peakMb: process.resourceUsage().maxRSS / 1024,
    retainedMb: (heapUsed + external) / 2 ** 20,
  });
});
process.on('disconnect', () => process.exit());
// The IPC channel must not keep the process alive after it shuts down on a signal.
process.channel.unref();
