// The card that asks the user to approve, edit or reject the agent's plan.
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { revealControlCharacters } from '../../util/sanitize.ts';
import { Button } from '../components/button.tsx';
import { MarkdownView } from '../components/markdown-view.tsx';
import { DecisionButton, RequestCard } from '../components/request-card.tsx';
import { TextArea } from '../components/text-area.tsx';
import { TextInput } from '../components/text-input.tsx';
import { ToggleGroup } from '../components/toggle-group.tsx';
import { useUnsentInput } from '../components/unsent-input.ts';
import { type ExecutionMode, PERMISSION_MODE_DETAILS, type PlanAnswer, type PlanPrompt } from '../protocol.ts';
import { formatModelName } from './model-name.ts';
import { copyText, openFile } from './vscode-api.ts';

interface PlanCardProps {
  prompt: PlanPrompt;
  hasShortcuts: boolean;
  onAnswer(answer: PlanAnswer): void;
}

export function PlanCard({ prompt, hasShortcuts, onAnswer }: PlanCardProps): VNode {
  const { id, isAnswer, cheaperModel } = prompt;
  const [plan, setPlan] = useUnsentInput(`plan ${id}`, prompt.plan);
  const [feedback, setFeedback] = useUnsentInput(`feedback ${id}`, '');
  const [mode, setMode] = useUnsentInput(`mode ${id}`, prompt.mode);
  const [isEditing, setEditing] = useState(false);
  const isBlank = plan.trim() === '';
  const approvePlan = (model: 'current' | 'cheaper' | 'other'): void =>
    onAnswer({ isApproved: true, plan, mode, model });
  const keepPlanning = (): void => {
    const editedPlan = plan !== prompt.plan && !isBlank && `I edited the plan to read:\n\n${plan}`;
    onAnswer({ isApproved: false, feedback: [feedback.trim(), editedPlan].filter(Boolean).join('\n\n') });
  };
  return (
    <RequestCard class="plan" icon="checklist" title="Carry out this plan?" announcement="A plan needs your approval.">
      {isEditing && <TextArea label="Plan" value={plan} onInput={setPlan} onCancel={() => setEditing(false)} />}
      {!isEditing && (!isAnswer || plan !== prompt.plan) && (
        <MarkdownView text={revealControlCharacters(plan)} onOpenFile={openFile} onCopy={copyText} />
      )}
      <div class="plan-options">
        <Button variant="text" icon={isEditing ? 'preview' : 'edit'} onClick={() => setEditing(!isEditing)}>
          {isEditing ? 'Preview' : 'Edit plan'}
        </Button>
        <ToggleGroup<ExecutionMode>
          label="Permission mode for the work"
          values={['default', 'ask']}
          value={mode}
          formatLabel={(value) => PERMISSION_MODE_DETAILS[value].label}
          onChange={setMode}
        />
      </div>
      <div class="buttons">
        <DecisionButton
          variant="primary"
          shortcut={hasShortcuts ? 'Y' : undefined}
          disabled={isBlank}
          onClick={() => approvePlan('current')}
        >
          Carry out
        </DecisionButton>
        {cheaperModel && (
          <Button
            variant="secondary"
            title={cheaperModel.model}
            disabled={isBlank}
            onClick={() => approvePlan('cheaper')}
          >
            {`Carry out on ${formatModelName(cheaperModel.model)} `}
            <span class="saving">{`(${Math.floor(100 * (1 - cheaperModel.priceRatio))}% cheaper)`}</span>
          </Button>
        )}
        <Button variant="secondary" disabled={isBlank} onClick={() => approvePlan('other')}>
          On another model…
        </Button>
        <DecisionButton variant="secondary" shortcut={hasShortcuts ? 'N' : undefined} onClick={keepPlanning}>
          Keep planning
        </DecisionButton>
      </div>
      <TextInput
        label="Feedback on the plan"
        placeholder="Or say what to change"
        value={feedback}
        onInput={setFeedback}
        onSubmit={keepPlanning}
      />
    </RequestCard>
  );
}
