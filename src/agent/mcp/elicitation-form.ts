// Answers the elicitation requests of the user's MCP servers through the host's questions.
import * as z from 'zod/mini';
import { ZOD_PARSE_OPTIONS } from '../../util/validation.ts';
import type { AgentHost, Question, QuestionHandler, QuestionRequest } from '../host.ts';
import type { ElicitationField, ElicitationResult, ServerElicitation } from './protocol.ts';

type FieldValue = NonNullable<ElicitationResult['content']>[string];
type FormPrompter = (request: Pick<QuestionRequest, 'questions'>) => ReturnType<QuestionHandler>;

interface Choice {
  label: string;
  value: string | boolean;
}

const STRING_FORMATS = {
  email: z.email(),
  uri: z.url(),
  date: z.iso.date('expected a date such as 2027-01-31'),
  'date-time': z.iso.datetime({ offset: true, error: 'expected a time such as 2027-01-31T09:00:00Z' }),
};
const [ACCEPT_LABEL, DECLINE_LABEL] = ['Accept', 'Decline'];

export async function answerServerElicitation(
  request: ServerElicitation,
  server: string,
  host: Pick<AgentHost, 'openUrl'> & { askQuestions: QuestionHandler },
  call: { id: string; signal: AbortSignal },
): Promise<ElicitationResult> {
  const heading = { title: `The MCP server "${server}" asks`, detail: request.message, callId: call.id };
  const promptForm: FormPrompter = ({ questions }) => host.askQuestions({ ...heading, questions }, call.signal);
  if (request.mode !== 'url') {
    const { properties, required = [] } = request.requestedSchema;
    return Object.keys(properties).length > 0
      ? fillForm(properties, required, promptForm)
      : requestConfirmation('Do you accept?', promptForm);
  }
  const url = URL.parse(request.url);
  if (!url || !/^https?:$/.test(url.protocol)) return { action: 'decline' };
  const { action } = await requestConfirmation(
    `Open this page of ${url.host} in your browser? ${url.href}`,
    promptForm,
  );
  if (action === 'accept') await host.openUrl?.(url.href);
  return { action };
}

async function requestConfirmation(text: string, promptForm: FormPrompter): Promise<ElicitationResult> {
  const options = [{ label: ACCEPT_LABEL }, { label: DECLINE_LABEL }];
  const answers = await promptForm({ questions: [{ text, options, allowsText: false }] });
  if (!answers) return { action: 'cancel' };
  return answers[0]?.[0] === ACCEPT_LABEL ? { action: 'accept', content: {} } : { action: 'decline' };
}

/** Asks again for each field whose answer is invalid. */
async function fillForm(
  properties: Record<string, ElicitationField>,
  requiredNames: string[],
  promptForm: FormPrompter,
): Promise<ElicitationResult> {
  const values = new Map<string, FieldValue>();
  let openFields = Object.entries(properties).map(([name, field]) => ({
    name,
    field,
    question: toQuestion(name, field, !requiredNames.includes(name)),
  }));
  while (openFields.length > 0) {
    const answers = await promptForm({ questions: openFields.map(({ question }) => question) });
    if (!answers) return { action: 'cancel' };
    openFields = openFields.flatMap(({ name, field, question }, index) => {
      const answer = (answers[index] ?? []).filter((text) => text.trim() !== '');
      if (answer.length === 0 && question.isOptional) return [];
      const { data, error } = parseAnswer(field, answer);
      if (data !== undefined) values.set(name, data);
      const message = answer.length > 0 ? error?.issues[0]?.message : 'An answer is required.';
      return error ? { name, field, question: { ...question, defaultAnswer: answer, error: message } } : [];
    });
  }
  return { action: 'accept', content: Object.fromEntries(values) };
}

function listChoices(field: ElicitationField): Choice[] {
  if (field.type === 'boolean') return [true, false].map((value) => ({ label: value ? 'Yes' : 'No', value }));
  const { oneOf, anyOf, enum: values = [], enumNames } = field.items ?? field;
  const choices =
    (oneOf ?? anyOf)?.map(({ const: value, title }) => ({ label: title, value })) ??
    values.map((value, index) => ({ label: enumNames?.[index] ?? value, value }));
  const hasUniqueLabels = new Set(choices.map(({ label }) => label)).size === choices.length;
  return hasUniqueLabels ? choices : choices.map(({ label, value }) => ({ label: `${label} (${value})`, value }));
}

function toQuestion(name: string, field: ElicitationField, isOptional: boolean): Question {
  const choices = listChoices(field);
  const toLabel = (value: unknown): string => choices.find((choice) => choice.value === value)?.label ?? String(value);
  return {
    text: field.description || field.title || name,
    header: field.description ? (field.title ?? name) : undefined,
    options: choices.map(({ label }) => ({ label })),
    allowsText: choices.length === 0,
    isMultiSelect: field.type === 'array',
    isOptional,
    defaultAnswer: field.default === undefined ? undefined : [field.default].flat().map(toLabel),
  };
}

function parseAnswer(field: ElicitationField, answer: string[]): z.util.SafeParseResult<FieldValue> {
  const choices = listChoices(field);
  const values = choices.length > 0 ? answer.map((text) => choices.find(({ label }) => label === text)?.value) : answer;
  return createFieldSchema(field).safeParse(field.type === 'array' ? values : values[0], ZOD_PARSE_OPTIONS);
}

function createFieldSchema(field: ElicitationField): z.ZodMiniType<FieldValue> {
  const { type, format, minimum = Number.MIN_SAFE_INTEGER, maximum = Number.MAX_SAFE_INTEGER } = field;
  if (type === 'boolean') return z.boolean();
  if (type === 'number' || type === 'integer') {
    return z.coerce.number().check(z.minimum(minimum), z.maximum(maximum), ...(type === 'integer' ? [z.int()] : []));
  }
  const lengthChecks = [
    z.minLength(field.minLength ?? field.minItems ?? 0),
    z.maxLength(field.maxLength ?? field.maxItems ?? Number.MAX_SAFE_INTEGER),
  ];
  if (type === 'array') return z.array(z.string()).check(...lengthChecks);
  return z.string().check(...lengthChecks, ...(format ? [STRING_FORMATS[format]] : []));
}
