// The card that asks the user the questions of the agent or of an MCP server.
import type { VNode } from 'preact';
import { useId } from 'preact/hooks';
import type { Question, QuestionAnswers } from '../../agent/host.ts';
import { DecisionButton, RequestCard } from '../components/request-card.tsx';
import { createSubmitHandler, TextInput } from '../components/text-input.tsx';
import { useUnsentInput } from '../components/unsent-input.ts';
import type { QuestionPrompt } from '../protocol.ts';

interface DraftAnswer {
  labels: string[];
  text: string;
}

function createDraftAnswer({ options, defaultAnswer = [] }: Question): DraftAnswer {
  const labels = defaultAnswer.filter((answer) => options.some(({ label }) => label === answer));
  return { labels, text: defaultAnswer.filter((answer) => !labels.includes(answer)).join(', ') };
}

interface QuestionCardProps {
  prompt: QuestionPrompt;
  hasShortcuts: boolean;
  /** `answers` is undefined if the user skips the questions. */
  onAnswer(answers: QuestionAnswers | undefined): void;
}

export function QuestionCard({
  prompt: { id, title, detail, questions },
  hasShortcuts,
  onAnswer,
}: QuestionCardProps): VNode {
  const [drafts, setDrafts] = useUnsentInput(`answers ${id}`, questions.map(createDraftAnswer));
  const answers = drafts.map(({ labels, text }) => (text.trim() ? [...labels, text] : labels));
  const isComplete = questions.every(({ isOptional }, index) => isOptional || answers[index]?.length);
  const submitAnswers = (): void => (isComplete ? onAnswer(answers) : undefined);
  return (
    <RequestCard class="questions" icon="question" title={title} announcement={`${title}. ${questions[0]?.text ?? ''}`}>
      {detail && <p class="question-text">{detail}</p>}
      {questions.map((question, index) => (
        <QuestionField
          question={question}
          draft={drafts[index] as DraftAnswer}
          onChange={(draft) => setDrafts(drafts.with(index, draft))}
          onSubmit={submitAnswers}
        />
      ))}
      <div class="buttons">
        <DecisionButton
          variant="primary"
          shortcut={hasShortcuts ? 'Y' : undefined}
          disabled={!isComplete}
          onClick={submitAnswers}
        >
          Answer
        </DecisionButton>
        <DecisionButton
          variant="secondary"
          shortcut={hasShortcuts ? 'N' : undefined}
          onClick={() => onAnswer(undefined)}
        >
          Skip
        </DecisionButton>
      </div>
    </RequestCard>
  );
}

interface QuestionFieldProps {
  question: Question;
  draft: DraftAnswer;
  onChange(draft: DraftAnswer): void;
  onSubmit(): void;
}

function QuestionField({ question, draft, onChange, onSubmit }: QuestionFieldProps): VNode {
  const { text, header, options, allowsText, isMultiSelect, isOptional, isSecret, error } = question;
  const groupName = useId();

  function toggleOption(label: string): void {
    const labels = options
      .map((option) => option.label)
      .filter((candidate) => draft.labels.includes(candidate) !== (candidate === label));
    onChange(isMultiSelect ? { ...draft, labels } : { labels: [label], text: '' });
  }

  return (
    <fieldset class="question">
      <legend class="question-text">
        {header && <strong>{header}: </strong>}
        {text}
        {isOptional && <span class="muted"> (optional)</span>}
      </legend>
      {options.map(({ label, description }) => (
        <label class="option">
          <input
            type={(isMultiSelect ? 'checkbox' : 'radio') as 'radio'}
            name={groupName}
            checked={draft.labels.includes(label)}
            onChange={() => toggleOption(label)}
            onKeyDown={createSubmitHandler(onSubmit)}
          />
          <span>
            {label}
            {description && <span class="muted">{description}</span>}
          </span>
        </label>
      ))}
      {allowsText && (
        <TextInput
          label={options.length > 0 ? 'Another answer' : text}
          placeholder={options.length > 0 ? 'Another answer' : undefined}
          isSecret={isSecret}
          value={draft.text}
          onInput={(value) => onChange({ labels: isMultiSelect ? draft.labels : [], text: value })}
          onSubmit={onSubmit}
        />
      )}
      {error && (
        <p class="field-error" role="alert">
          {error}
        </p>
      )}
    </fieldset>
  );
}
