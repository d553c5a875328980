// The editable plan of a draft. The host stores every edit at once, so there is nothing to save.
import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Button, IconButton } from '../components/button.tsx';
import { Icon } from '../components/icon.tsx';
import { announceStatus } from '../components/live-region.tsx';
import { DependencyGraph } from './dependency-graph.tsx';
import { addSubtask, findDependentIds, removeSubtask, updateSubtask } from './plan-edits.ts';
import type { PlanEntry, SwarmPageState } from './protocol.ts';
import { vscode } from './vscode-api.ts';

export function PlanEditor({ draft }: { draft: NonNullable<SwarmPageState['draft']> }): VNode {
  const [lastEdit, setLastEdit] = useState({ plan: draft.plan, editCount: draft.editCount });
  const [removal, setRemoval] = useState<{ id: string; previousPlan: PlanEntry[] }>();
  const [focusRequest, setFocusRequest] = useState<{ selector: string }>();
  const sectionRef = useRef<HTMLElement>(null);
  // Until the host has the last edit, its plan would revert what the user has typed since.
  const { plan, editCount: currentEditCount } = lastEdit.editCount > draft.editCount ? lastEdit : draft;

  useLayoutEffect(() => {
    if (focusRequest) sectionRef.current?.querySelector<HTMLElement>(focusRequest.selector)?.focus();
  }, [focusRequest]);

  function editPlan(newPlan: PlanEntry[]): void {
    const edit = { plan: newPlan, editCount: currentEditCount + 1 };
    setLastEdit(edit);
    setRemoval(undefined);
    vscode.postMessage({ type: 'editPlan', ...edit });
  }

  function appendEntry(): void {
    editPlan(addSubtask(plan));
    setFocusRequest({ selector: '.subtask:last-child textarea' });
  }

  function removeEntry(entry: PlanEntry): void {
    editPlan(removeSubtask(plan, entry));
    setRemoval({ id: entry.id, previousPlan: plan });
    announceStatus(`Removed ${entry.id}.`);
  }

  return (
    <section ref={sectionRef} aria-label="Plan">
      {plan.length > 1 && <DependencyGraph plan={plan} />}
      <ul class="subtasks">
        {plan.map((entry) => (
          <SubtaskForm
            entry={entry}
            plan={plan}
            agentNames={draft.agentNames}
            onChange={(changes) => editPlan(updateSubtask(plan, entry.id, changes))}
            onRemove={() => removeEntry(entry)}
          />
        ))}
      </ul>
      <div class="buttons plan-footer">
        <Button variant="secondary" disabled={plan.length >= draft.maxSubtasks} onClick={appendEntry}>
          Add subtask
        </Button>
        {removal && (
          <Button variant="link" onClick={() => editPlan(removal.previousPlan)}>
            Restore {removal.id}
          </Button>
        )}
      </div>
    </section>
  );
}

interface SubtaskFormProps {
  entry: PlanEntry;
  plan: PlanEntry[];
  onChange(changes: Partial<PlanEntry>): void;
}

function SubtaskForm(props: SubtaskFormProps & { agentNames: string[]; onRemove(): void }): VNode {
  const { entry, plan, agentNames, onChange, onRemove } = props;
  const { id, task, agent, requestedModel } = entry;
  return (
    <li class="subtask" aria-label={id} tabIndex={-1}>
      <div class="subtask-heading">
        <NameField entry={entry} plan={plan} onChange={onChange} />
        <Button variant="text" aria-label={`Remove ${id}`} onClick={onRemove}>
          Remove
        </Button>
      </div>
      <textarea
        class="text-field"
        aria-label="Instructions"
        aria-invalid={!task.trim()}
        placeholder="What should this worker do?"
        value={task}
        onInput={({ currentTarget }) => onChange({ task: currentTarget.value })}
      />
      <div class="fields">
        <label>
          <span class="muted">Agent</span>
          <select
            aria-label="Agent"
            value={agent ?? ''}
            onChange={({ currentTarget }) => onChange({ agent: currentTarget.value || undefined })}
          >
            <option value="">Automatic</option>
            {[...new Set([...agentNames, agent || []].flat())].map((name) => (
              <option value={name}>{name}</option>
            ))}
          </select>
        </label>
        <div>
          <span class="muted">Model</span>
          <Button
            variant="chip"
            aria-label={`Model: ${requestedModel ?? 'Default'}`}
            title={requestedModel ?? "The agent's model, or else the selected model"}
            onClick={() => vscode.postMessage({ type: 'pickModel', subtaskId: id })}
          >
            <span class="chip-label">{requestedModel ?? 'Default'}</span>
            <Icon name="chevron-down" />
          </Button>
          {requestedModel && (
            <IconButton
              icon="close"
              label="Use the default model"
              onClick={() => onChange({ requestedModel: undefined })}
            />
          )}
        </div>
        {plan.length > 1 && <DependencyField entry={entry} plan={plan} onChange={onChange} />}
      </div>
    </li>
  );
}

/** While the field has an empty or duplicate name, the subtask has the name from before the edit. */
function NameField({ entry, plan, onChange }: SubtaskFormProps): VNode {
  const [typedName, setTypedName] = useState<string>();
  const originalNameRef = useRef(entry.id);
  const isValid = (name: string): boolean => name !== '' && plan.every((other) => other === entry || other.id !== name);
  const isInvalid = typedName !== undefined && !isValid(typedName.trim());
  function handleInput(text: string): void {
    if (typedName === undefined) originalNameRef.current = entry.id;
    setTypedName(text);
    const id = [text.trim(), originalNameRef.current].find(isValid);
    if (id) onChange({ id });
  }
  return (
    <>
      <input
        type="text"
        class="text-field name"
        aria-label="Name"
        aria-invalid={isInvalid}
        value={typedName ?? entry.id}
        onInput={({ currentTarget }) => handleInput(currentTarget.value)}
        onBlur={() => setTypedName(undefined)}
      />
      {isInvalid && (
        <span class="muted" role="alert">
          Enter a unique name.
        </span>
      )}
    </>
  );
}

function DependencyField({ entry, plan, onChange }: SubtaskFormProps): VNode {
  const [isExpanded, setExpanded] = useState(false);
  const { dependsOn } = entry;
  const dependentIds = isExpanded && findDependentIds(plan, entry.id);
  const summary = dependsOn.join(', ') || 'None';
  const toggleDependency = (id: string): void =>
    onChange({ dependsOn: dependsOn.includes(id) ? dependsOn.filter((other) => other !== id) : [...dependsOn, id] });
  return (
    <>
      <div>
        <span class="muted">Depends on</span>
        <Button
          variant="chip"
          aria-label={`Depends on: ${summary}`}
          aria-expanded={isExpanded}
          onClick={() => setExpanded(!isExpanded)}
        >
          <span class="chip-label">{summary}</span>
          <Icon name={isExpanded ? 'chevron-up' : 'chevron-down'} />
        </Button>
      </div>
      {dependentIds && (
        <fieldset class="dependencies" aria-label="Dependencies">
          {plan
            .filter((other) => other !== entry)
            .map(({ id }) => (
              <label title={dependentIds.has(id) ? `${id} runs after ${entry.id}.` : undefined}>
                <input
                  type="checkbox"
                  checked={dependsOn.includes(id)}
                  disabled={dependentIds.has(id)}
                  onChange={() => toggleDependency(id)}
                />
                {id}
              </label>
            ))}
        </fieldset>
      )}
    </>
  );
}
