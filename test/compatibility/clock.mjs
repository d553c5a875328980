// Preloaded into every process that a compatibility test starts. Shifts `Date` by FIXTURE_CLOCK_OFFSET_MS.

const offsetMs = Number(process.env.FIXTURE_CLOCK_OFFSET_MS);
const SystemDate = Date;
const getShiftedTime = () => SystemDate.now() + offsetMs;

globalThis.Date = new Proxy(SystemDate, {
  construct: (target, args, newTarget) => Reflect.construct(target, args.length ? args : [getShiftedTime()], newTarget),
  get: (target, property) => (property === 'now' ? getShiftedTime : target[property]),
});
