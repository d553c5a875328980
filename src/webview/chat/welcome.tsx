// The content of an empty conversation: suggested prompts, recent conversations and configuration errors.
import type { VNode } from 'preact';
import { Button } from '../components/button.tsx';
import type { PanelState } from '../protocol.ts';
import { NoticeRow } from './notice-row.tsx';
import { postAction, postToExtension } from './vscode-api.ts';

const SUGGESTED_PROMPTS = [
  { icon: 'map', text: 'Explain how this project is laid out' },
  { icon: 'beaker', text: 'Run the tests and fix what fails' },
  { icon: 'git-compare', text: 'Review my uncommitted changes' },
];

export function Welcome({ state, onSelectPrompt }: { state: PanelState; onSelectPrompt(text: string): void }): VNode {
  const { blocker, recent, problems } = state;
  if (blocker) {
    return (
      <div class="welcome">
        <NoticeRow level="info" text={blocker.text} remediations={[blocker.remediation]} />
      </div>
    );
  }
  return (
    <div class="welcome">
      <h1>What shall we work on?</h1>
      <p class="muted">The agent reads, edits and runs your code. You can review and undo each turn.</p>
      <section>
        <h2>Try</h2>
        {SUGGESTED_PROMPTS.map(({ icon, text }) => (
          <Button variant="row" icon={icon} title={text} onClick={() => onSelectPrompt(text)}>
            <span class="row-text">{text}</span>
          </Button>
        ))}
      </section>
      {recent.length > 0 && <RecentConversations conversations={recent} />}
      {problems.map((problem) => (
        <NoticeRow level="warning" text={`Not loaded: ${problem}`} />
      ))}
    </div>
  );
}

function RecentConversations({ conversations }: { conversations: PanelState['recent'] }): VNode {
  return (
    <section>
      <h2>Recent</h2>
      {conversations.map(({ id, title, age }) => (
        <Button
          key={id}
          variant="row"
          icon="comment"
          title={title}
          onClick={() => postToExtension({ type: 'resume', id })}
        >
          <span class="row-text">{title}</span>
          <span class="muted">{age}</span>
        </Button>
      ))}
      <Button variant="link" class="show-more" onClick={() => postAction('resumeConversation')}>
        All conversations
      </Button>
    </section>
  );
}
