// Notices when the model ends its turn too early, and prompts it to continue, once for each cause.
import type { Todo } from './host.ts';

const MAX_INSPECTED_CHARACTERS = 400;
const LEAD_IN = String.raw`(?:(?:ok(?:ay)?|alright|good|great|now|next|first|then|so|finally)[,!]?\s+)*`;
const INTENT = "let me(?! know)|let['’]s|I['’]ll|I will|I(?:['’]m| am) (?:now )?going to|I (?:still |now )?need to";
const INTENT_SENTENCE = new RegExp(String.raw`(?:^|[,;—]\s*)${LEAD_IN}(?:${INTENT})\s`, 'i');
/** An offer, a refusal or a request for input, which is a valid way to end a turn. */
const DEFERRAL =
  /\b(?:if|once|when|unless|until|you|your|not|never|wait|stop|leave|keep|remember|from now on)\b|n['’]t\b|\?/i;

interface CompletionState {
  answer: string;
  /** A plan describes future steps, and leaves its to-dos open. */
  isPlanMode: boolean;
  /** The to-do list, if the model wrote it in this attempt. */
  todos: Todo[];
  /** The project's test command, if the model changed code and then ran no command. */
  skippedTestCommand?: string;
}

/** Whether `answer` ends by announcing a step, as in "Let me read a.txt first:", instead of reporting a result. */
export function announcesNextStep(answer: string): boolean {
  const lastLine = answer.trim().slice(-MAX_INSPECTED_CHARACTERS).split('\n').at(-1) ?? '';
  const lastSentence = (lastLine.split(/(?<=[.!?])\s+/).at(-1) ?? '').replaceAll(/[*_]/g, '').trim();
  if (/[:：]$/.test(lastSentence)) return true;
  return INTENT_SENTENCE.test(lastSentence) && !DEFERRAL.test(lastSentence);
}

/** Returns a function that gives the prompt for an early finish, or undefined if the model may finish. */
export function createCompletionGuard(): (state: CompletionState) => string | undefined {
  const promptedCauses = new Set<string>();
  return ({ answer, isPlanMode, todos, skippedTestCommand }) => {
    const openTodos = todos.filter(({ status }) => status !== 'completed').map(({ content }) => `- ${content}`);
    const asksUser = answer.trimEnd().endsWith('?');
    const promptByCause = {
      announcement:
        announcesNextStep(answer) &&
        !(isPlanMode && answer.trim().includes('\n')) &&
        'You announced a step but made no tool call. Make the call now, or give your final answer.',
      todos:
        openTodos.length > 0 &&
        !isPlanMode &&
        !asksUser &&
        `Your to-do list has open items. Finish them and update the list, or say why they stay open.\n${openTodos.join('\n')}`,
      tests:
        skippedTestCommand !== undefined &&
        `You changed code and ran nothing after that. Run the project's tests (\`${skippedTestCommand}\`) before you finish, or say why not.`,
    };
    const prompts = Object.entries(promptByCause).filter(([cause, prompt]) => prompt && !promptedCauses.has(cause));
    for (const [cause] of prompts) promptedCauses.add(cause);
    return prompts.map(([, prompt]) => prompt).join('\n') || undefined;
  };
}
