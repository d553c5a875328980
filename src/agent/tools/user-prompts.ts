// The tools that wait for the user: AskUserQuestion and ExitPlanMode.
import * as z from 'zod/mini';
import { getErrorMessage } from '../../util/errors.ts';
import type { AgentRun } from '../agent-run.ts';
import type { AgentHost, Question, QuestionHandler } from '../host.ts';
import { wrapInTag } from '../markers.ts';
import type { AgentSession } from '../session.ts';
import { defineTool, nonBlankString, optionalBoolean, type ToolDefinition } from './tool-definition.ts';
import { BUILT_IN_TOOLS } from './tool-metadata.ts';

const MAX_QUESTION_COUNT = 4;
const MAX_OPTION_COUNT = 10;

const questionSchema = z.object({
  question: nonBlankString,
  header: z.optional(z.string()),
  options: z.optional(
    z
      .array(z.object({ label: nonBlankString, description: z.optional(z.string()) }))
      .check(z.maxLength(MAX_OPTION_COUNT)),
  ),
  multiSelect: optionalBoolean,
});

interface UserPromptOptions {
  session: AgentSession;
  run: AgentRun;
  /** Receives the plan with the user's edits. */
  onPlanApproved(plan: string): void;
}

/** Returns the tools that the session's host can display. */
export function createUserPromptTools(options: UserPromptOptions): ToolDefinition[] {
  const { session } = options;
  const { askQuestions, reviewPlan, setPermissionMode } = session.host;
  const canLeavePlanMode = reviewPlan && setPermissionMode && !session.isReadOnly;
  return [
    ...(askQuestions ? [createQuestionTool(askQuestions)] : []),
    ...(canLeavePlanMode ? [createPlanApprovalTool(options, { reviewPlan, setPermissionMode })] : []),
  ];
}

function toQuestion({ question, header, options = [], multiSelect }: z.output<typeof questionSchema>): Question {
  const uniqueOptions = [...new Map(options.map((option) => [option.label, option])).values()];
  return { text: question, header, options: uniqueOptions, allowsText: true, isMultiSelect: multiSelect };
}

const createQuestionTool = (askQuestions: QuestionHandler): ToolDefinition =>
  defineTool(BUILT_IN_TOOLS.askUserQuestion, {
    description: 'Ask the user to decide what you cannot find out. They can also type another answer.',
    schema: z.object({ questions: z.array(questionSchema).check(z.minLength(1), z.maxLength(MAX_QUESTION_COUNT)) }),
    prepare: (input) => ({
      async run({ id: callId, signal }) {
        const questions = input.questions.map(toQuestion);
        const title = questions.length > 1 ? 'The agent has questions' : 'The agent has a question';
        const answers = await askQuestions({ title, questions, callId }, signal);
        if (!answers) return 'The user gave no answer. Do not ask again: use your judgement, or say what you need.';
        return questions
          .map(({ text }, index) => `${text}\nThe user's answer: ${answers[index]?.join('; ') || '(none)'}`)
          .join('\n\n');
      },
    }),
  });

const createPlanApprovalTool = (
  { session, run, onPlanApproved }: UserPromptOptions,
  host: Required<Pick<AgentHost, 'reviewPlan' | 'setPermissionMode'>>,
): ToolDefinition =>
  defineTool(BUILT_IN_TOOLS.exitPlanMode, {
    description: 'In plan mode only: ask the user to approve your finished plan, in Markdown.',
    schema: z.object({ plan: nonBlankString }),
    prepare: ({ plan }) => ({
      async run({ id: callId, signal }) {
        if (session.getPermissionMode() !== 'plan') throw new Error('Plan mode is off. Continue with the task.');
        const decision = await host.reviewPlan({ plan, callId }, signal);
        if (!decision.isApproved) {
          const feedback = decision.feedback?.trim();
          const nextStep = feedback ? `Revise the plan. Their feedback: ${feedback}` : 'Ask what they want changed.';
          return `The user did not approve the plan, so plan mode stays on. ${nextStep}`;
        }
        // If the chosen model is unusable, plan mode stays on: the user did not approve the work on the current model.
        const model =
          decision.model &&
          (await run.resolveUsableModel(decision.model).catch((error: unknown) => {
            throw new Error(`Plan mode stays on, because ${decision.model} cannot be used: ${getErrorMessage(error)}`);
          }));
        await host.setPermissionMode(decision.mode);
        if (model) session.model.setModel(model);
        const editedPlan = decision.plan?.trim();
        const isEdited = editedPlan && editedPlan !== plan.trim();
        onPlanApproved(isEdited ? editedPlan : plan);
        if (!isEdited) return 'The user approved the plan. Carry it out now.';
        return `The user edited the plan and approved it. Carry out this version now:\n${wrapInTag('plan', editedPlan)}`;
      },
    }),
  });
