// The status rows around the composer: the to-do list, queued messages, and cost and context usage.
import type { VNode } from 'preact';
import { Button } from '../components/button.tsx';
import { Icon, ScreenReaderText } from '../components/icon.tsx';
import type { PanelState } from '../protocol.ts';
import { formatModelName } from './model-name.ts';
import { postAction, postToExtension } from './vscode-api.ts';

type Todo = PanelState['todos'][number];

const TODO_STATUS_DETAILS: Record<Todo['status'], { icon: string; label: string }> = {
  pending: { icon: 'circle-large', label: 'To do' },
  in_progress: { icon: 'arrow-circle-right', label: 'In progress' },
  completed: { icon: 'pass', label: 'Done' },
};

const compactNumberFormat = new Intl.NumberFormat('en', { notation: 'compact' });

export function TodoList({ todos }: { todos: Todo[] }): VNode | null {
  if (todos.length === 0) return null;
  const completedCount = todos.filter(({ status }) => status === 'completed').length;
  return (
    <details class="todos">
      <summary class="row">
        <Icon name="checklist" />
        <span class="todo-count">{`${completedCount} of ${todos.length} done`}</span>
        <span class="todo-current">{todos.find(({ status }) => status === 'in_progress')?.content}</span>
        <Icon name="chevron-right" />
      </summary>
      <ul>
        {todos.map(({ content, status }) => (
          <li class={status}>
            <Icon name={TODO_STATUS_DETAILS[status].icon} />
            <ScreenReaderText>{TODO_STATUS_DETAILS[status].label}: </ScreenReaderText>
            {content}
          </li>
        ))}
      </ul>
    </details>
  );
}

interface QueuedMessagesProps {
  messages: PanelState['queued'];
  /** Called when a message is about to leave the list, with the button that has the focus. */
  onDequeue(): void;
}

export function QueuedMessages({ messages, onDequeue }: QueuedMessagesProps): VNode {
  function dequeueMessage(id: number, isEdit: boolean): void {
    postToExtension({ type: 'dequeue', id, isEdit });
    onDequeue();
  }

  return (
    <ul class="queue" aria-label="Queued follow-ups">
      {messages.map(({ id, text }) => (
        <li key={id} class="row">
          <Icon name="clock" />
          <span class="row-text" title={`Queued: ${text}`}>
            {text || 'Image'}
          </span>
          <span class="queue-actions">
            <Button variant="text" aria-label="Edit queued message" onClick={() => dequeueMessage(id, true)}>
              Edit
            </Button>
            <Button variant="text" aria-label="Remove queued message" onClick={() => dequeueMessage(id, false)}>
              Remove
            </Button>
          </span>
        </li>
      ))}
    </ul>
  );
}

/** Shows the cost, the model of the last response if it is not the selected model, and the context usage. */
export function UsageRow({ usage, model }: Pick<PanelState, 'usage' | 'model'>): VNode | null {
  if (!usage) return null;
  const { contextTokens, contextWindow } = usage;
  const isSelectedModel = model !== null && usage.model.endsWith(model.name);
  return (
    <div class="usage">
      <Button
        variant="link"
        class="cost"
        title="The cost of this conversation. Click for all usage."
        onClick={() => postAction('showUsage')}
      >
        {usage.cost}
      </Button>
      <span class="response-model" title={`Last response by ${usage.model}`}>
        {!isSelectedModel && formatModelName(usage.model)}
      </span>
      <Button
        variant="link"
        class="context"
        title="Context used. Older messages are summarised before it fills. Click for a breakdown."
        onClick={() => postAction('showContext')}
      >
        <progress max={contextWindow} value={contextTokens} aria-label="Context used" />
        <span>
          {`${compactNumberFormat.format(contextTokens)} of ${compactNumberFormat.format(contextWindow)}`}
          <span class="unit"> tokens</span>
        </span>
      </Button>
    </div>
  );
}
