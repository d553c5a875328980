// Distinguishes a turn that its host interrupted from one that the user stopped.
import { RoundhouseError } from '../util/errors.ts';

/** The abort reason of a turn that the user did not stop. The model and the user read its message. */
export class TurnInterruption extends RoundhouseError {}

export const findInterruption = ({ reason }: AbortSignal): TurnInterruption | undefined =>
  reason instanceof TurnInterruption ? reason : undefined;

/** Returns the result of a call that `signal` aborted, with its output until then. */
export function formatStoppedCall(partialOutput: string, signal: AbortSignal): string {
  const interruption = findInterruption(signal);
  const note = interruption
    ? `This call did not complete. ${interruption.message}`
    : 'The user stopped this call before it ended';
  return `${partialOutput.trimEnd()}\n[${note}]`.trimStart();
}
