// Changes V8's flags at run time. A code cache is valid only under the flags that created it, so its owner is notified.
// The event is on `process`, because the two are in different bundles.

const BEFORE_CHANGE_EVENT = 'roundhouse:beforeV8FlagChange';
const emitter: NodeJS.EventEmitter = process;

export function onBeforeV8FlagChange(listener: () => void): void {
  emitter.once(BEFORE_CHANGE_EVENT, listener);
}

export function setV8Flag(flag: string): void {
  emitter.emit(BEFORE_CHANGE_EVENT);
  process.getBuiltinModule('node:v8').setFlagsFromString(flag);
}
