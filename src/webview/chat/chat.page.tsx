// The entry point of the chat webview: holds the extension's state and lays out the page.
import '@vscode/codicons/dist/codicon.css';
import '../components/components.css';
import '../components/markdown.css';
import '../components/approval.css';
import './styles/transcript.css';
import './styles/changes.css';
import './styles/memory.css';
import './styles/verification.css';
import './styles/prompts.css';
import './styles/footer.css';
import './styles/conversations.css';
import { render, type VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { Button } from '../components/button.tsx';
import { useWindowEvent } from '../components/hooks.ts';
import { announceStatus, LiveRegion } from '../components/live-region.tsx';
import type { ExtensionMessage, PanelState } from '../protocol.ts';
import { ActivityRow } from './activity-row.tsx';
import { useAutoScroll } from './auto-scroll.ts';
import { BackgroundCommands } from './background-commands.tsx';
import { Composer, type ComposerHandle } from './composer.tsx';
import { ConversationHeader } from './conversation-list.tsx';
import { QueuedMessages, TodoList, UsageRow } from './footer.tsx';
import { PendingRequests } from './pending-requests.tsx';
import { Transcript } from './transcript.tsx';
import { applyPatches, insertItems, type TranscriptChunks } from './transcript-state.ts';
import { postToExtension, setConversationId } from './vscode-api.ts';
import { Welcome } from './welcome.tsx';
import { WorktreeBar } from './worktree-bar.tsx';

interface PageModel {
  conversationId: string;
  /** The first `state` message of a conversation is complete, and later ones contain only changes. */
  state?: PanelState;
  chunks: TranscriptChunks;
  /** Incremented when the whole transcript is replaced, which resets what the user has expanded or scrolled to. */
  transcriptVersion: number;
  /** The text of the input box when the page switched to the conversation. */
  initialDraft: string;
}

function reduceMessage(model: PageModel, message: ExtensionMessage): PageModel {
  switch (message.type) {
    case 'state':
      return { ...model, state: { ...model.state, ...message.state } as PanelState };
    case 'transcript':
      return {
        conversationId: message.conversationId,
        state: message.conversationId === model.conversationId ? model.state : undefined,
        chunks: insertItems([], message.startIndex, message.items),
        transcriptVersion: model.transcriptVersion + 1,
        initialDraft: message.draft ?? model.initialDraft,
      };
    case 'items':
      return { ...model, chunks: insertItems(model.chunks, message.startIndex, message.items) };
    case 'patches':
      return { ...model, chunks: applyPatches(model.chunks, message.patches) };
    default:
      return model;
  }
}

function ChatPage({ conversationId, state, chunks, transcriptVersion, initialDraft }: Required<PageModel>): VNode {
  const { isRunning, isReadOnly, approvals, prompt } = state;
  const { scrollerRef, isPaused, scrollToEnd } = useAutoScroll();
  const composerRef = useRef<ComposerHandle>(null);
  const wasRunningRef = useRef(false);
  const focusComposer = (): void => composerRef.current?.focus();

  useWindowEvent('focus', () => {
    postToExtension({ type: 'focused' });
    if (document.activeElement === document.body) focusComposer();
  });
  // A switch of conversation replaces the element that had the focus.
  useLayoutEffect(() => {
    if (document.hasFocus() && document.activeElement === document.body) focusComposer();
  }, []);
  useLayoutEffect(scrollToEnd, [transcriptVersion]);
  useLayoutEffect(() => {
    if (approvals.length > 0 || prompt) scrollToEnd();
  }, [approvals, prompt]);
  useLayoutEffect(() => {
    const hasFinished = wasRunningRef.current && !isRunning;
    wasRunningRef.current = isRunning;
    document.body.classList.toggle('running', isRunning);
    if (!hasFinished) return;
    const lastMessage = [...document.querySelectorAll('.transcript :is(.prose, .notice p)')].at(-1);
    announceStatus(`Finished. ${lastMessage?.textContent ?? ''}`);
  }, [isRunning]);

  function insertSuggestedPrompt(text: string): void {
    composerRef.current?.prependDraft(text);
    focusComposer();
  }

  return (
    <>
      {!isReadOnly && !state.blocker && (
        <ConversationHeader conversationId={conversationId} title={state.title} conversations={state.conversations} />
      )}
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the arrow keys scroll it. */}
      <main class="scroller" tabIndex={0} aria-label="Messages" ref={scrollerRef}>
        <div class="content">
          {chunks.length === 0 && !isRunning && !isReadOnly && (
            <Welcome state={state} onSelectPrompt={insertSuggestedPrompt} />
          )}
          <Transcript key={transcriptVersion} chunks={chunks} isIdle={!isRunning && !isReadOnly} />
          {isRunning && approvals.length === 0 && !prompt && <ActivityRow activity={state.activity} />}
          <PendingRequests approvals={approvals} prompt={prompt} onAnswer={focusComposer} />
        </div>
      </main>
      <footer class="footer">
        {isPaused && (
          <Button variant="secondary" class="scroll-to-end" icon="arrow-down" onClick={scrollToEnd}>
            Latest
          </Button>
        )}
        <WorktreeBar worktree={state.worktree} isRunning={isRunning} />
        <BackgroundCommands commands={state.backgroundCommands} />
        <TodoList todos={state.todos} />
        <QueuedMessages messages={state.queued} onDequeue={focusComposer} />
        {!isReadOnly && (
          <Composer
            conversationId={conversationId}
            initialText={initialDraft}
            state={state}
            handleRef={composerRef}
            onSend={scrollToEnd}
          />
        )}
        <UsageRow usage={state.usage} model={state.model} />
      </footer>
      <LiveRegion />
    </>
  );
}

let pageModel: PageModel = { conversationId: '', chunks: [], transcriptVersion: 0, initialDraft: '' };
window.addEventListener('message', ({ data }: MessageEvent<ExtensionMessage>) => {
  const previousModel = pageModel;
  pageModel = reduceMessage(pageModel, data);
  const { conversationId, state } = pageModel;
  if (!state || pageModel === previousModel) return;
  if (!previousModel.state) setConversationId(conversationId);
  render(<ChatPage key={conversationId} {...pageModel} state={state} />, document.body);
});
postToExtension({ type: 'ready' });
