// Terminal prompts for the agent's questions and plans.

import type { PlanDecision, PlanRequest, Question, QuestionAnswers, QuestionRequest } from '../agent/host.ts';
import { toSingleLine } from '../util/sanitize.ts';
import { runPrompt } from './prompt.ts';
import { printStyledLine } from './terminal.ts';
import { terminalInput } from './terminal-input.ts';

/** Resolves to undefined if the user dismisses a question with Ctrl+D. */
export function promptQuestions(request: QuestionRequest, signal: AbortSignal): Promise<QuestionAnswers | undefined> {
  return runPrompt(async () => {
    printStyledLine(`\n${request.title}`, 'bold');
    if (request.detail) printStyledLine(request.detail);
    const answers: QuestionAnswers = [];
    for (const question of request.questions) {
      const answer = await promptQuestion(question, signal);
      if (!answer) return undefined;
      answers.push(answer);
    }
    return answers;
  }, signal);
}

async function promptQuestion(question: Question, signal: AbortSignal): Promise<string[] | undefined> {
  const { text, options, error, isSecret, isOptional, defaultAnswer } = question;
  printStyledLine(text);
  for (const [index, { label, description }] of options.entries()) {
    printStyledLine(`  ${index + 1}. ${toSingleLine([label, description].filter(Boolean).join(': '))}`);
  }
  if (error) printStyledLine(error, 'yellow');
  const prompt = `${formatAnswerHint(question)}: `;
  for (;;) {
    const line = (await terminalInput.readLine({ prompt, signal, isSecret }))?.trim();
    if (line === undefined) return undefined;
    const answer = line ? parseAnswer(question, line) : (defaultAnswer ?? (isOptional ? [] : undefined));
    if (answer) return answer;
  }
}

function formatAnswerHint({
  options,
  allowsText,
  isMultiSelect,
  isOptional,
  isSecret,
  defaultAnswer,
}: Question): string {
  const numberHint = isMultiSelect ? 'Numbers, such as 1,2' : 'Number';
  const hint = options.length === 0 ? 'Answer' : `${numberHint}${allowsText ? ' or your own answer' : ''}`;
  if (defaultAnswer && !isSecret) return `${hint} [${toSingleLine(defaultAnswer.join(', '))}]`;
  return isOptional ? `${hint} (optional)` : hint;
}

/** Returns undefined if `line` is not a valid answer. */
function parseAnswer({ options, allowsText, isMultiSelect }: Question, line: string): string[] | undefined {
  const numbers = isMultiSelect ? line.split(/[\s,]+/) : [line];
  const labels = numbers.map((number) => options[Number(number) - 1]?.label);
  if (labels.every((label) => label !== undefined)) return [...new Set(labels)];
  const namedOption = options.find(({ label }) => label.toLowerCase() === line.toLowerCase());
  if (namedOption) return [namedOption.label];
  return allowsText ? [line] : undefined;
}

export async function promptPlanReview({ plan }: PlanRequest, signal: AbortSignal): Promise<PlanDecision> {
  const line = await runPrompt(() => {
    printStyledLine(`\n${plan.trim()}\n`);
    printStyledLine('Carry out this plan?', 'bold');
    printStyledLine(
      '"ask" asks before each edit and command. Any other text keeps planning, and is sent to the model.',
    );
    return terminalInput.readLine({ prompt: '[y]es, ask, [N]o: ', signal });
  }, signal);
  const answer = line?.trim() ?? '';
  if (/^(y|yes|ask)$/i.test(answer)) return { isApproved: true, mode: /^ask$/i.test(answer) ? 'ask' : 'default' };
  return { isApproved: false, feedback: /^(no?)?$/i.test(answer) ? undefined : answer };
}
