// The message input box, with its attachments, its agent, mode and model pickers, and its Send and Stop buttons.
import type { Ref, VNode } from 'preact';
import { useImperativeHandle, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Button } from '../components/button.tsx';
import { useHostMessage } from '../components/hooks.ts';
import { announceStatus } from '../components/live-region.tsx';
import {
  type ExtensionMessage,
  type PanelAction,
  type PanelState,
  type PastedImage,
  PERMISSION_MODE_DETAILS,
} from '../protocol.ts';
import { DraftAttachments } from './attachments.tsx';
import { encodeImage } from './image-encoding.ts';
import { findCompletionToken, SuggestionList, useSuggestions } from './suggestions.tsx';
import { postAction, postToExtension, takeLegacyDraft } from './vscode-api.ts';

const MAX_IMAGE_COUNT = 8;

/** The extension stores only the text of a draft. */
const draftImagesByConversation = new Map<string, PastedImage[]>();

export interface ComposerHandle {
  focus(): void;
  /** Inserts `text` before the text that the user has typed. */
  prependDraft(text: string): void;
}

interface ComposerProps {
  conversationId: string;
  initialText: string;
  state: PanelState;
  handleRef: Ref<ComposerHandle>;
  onSend(): void;
}

export function Composer({ conversationId, initialText, state, handleRef, onSend }: ComposerProps): VNode {
  const { isRunning } = state;
  const inputRef = useRef<HTMLTextAreaElement>(null);
  /** The caret's offset after a mention was completed, until the next input. */
  const completedOffsetRef = useRef<number | undefined>(undefined);
  const lastSentTextRef = useRef('');
  const [text, setText] = useState(() => initialText || takeLegacyDraft());
  const [images, setImages] = useState(draftImagesByConversation.get(conversationId) ?? []);
  const [attachmentError, setAttachmentError] = useState('');
  const [completionToken, setCompletionToken] = useState('');
  const { suggestions, selectedIndex, moveSelection } = useSuggestions(completionToken, state.commands);
  const selectedSuggestion = suggestions[selectedIndex];
  const isEmpty = text.trim() === '' && images.length === 0;

  const focusInput = (): void => inputRef.current?.focus();
  const closeSuggestions = (): void => setCompletionToken('');
  const prependDraft = (prefix: string): void => setText((typed) => [prefix, typed].filter(Boolean).join('\n'));

  useImperativeHandle(handleRef, () => ({ focus: focusInput, prependDraft }), []);
  useLayoutEffect(() => postToExtension({ type: 'saveDraft', text }), [text]);
  useLayoutEffect(() => void draftImagesByConversation.set(conversationId, images), [images]);
  useHostMessage((message: ExtensionMessage) => {
    // The message can arrive after the user has started to type in another field.
    if (message.type === 'focus' && !document.activeElement?.matches('.text-field')) focusInput();
    if (message.type !== 'draft') return;
    prependDraft(message.text);
    setImages((attached) => [...attached, ...message.images]);
  });

  function readInput(): void {
    const { value, selectionEnd } = inputRef.current as HTMLTextAreaElement;
    completedOffsetRef.current = undefined;
    setText(value);
    setCompletionToken(findCompletionToken(value.slice(0, selectionEnd)));
  }

  function acceptSuggestion(insertText: string): void {
    const input = inputRef.current as HTMLTextAreaElement;
    const token = findCompletionToken(input.value.slice(0, input.selectionEnd));
    input.setRangeText(`${insertText} `, input.selectionEnd - token.length, input.selectionEnd, 'end');
    readInput();
    if (insertText.startsWith('@')) completedOffsetRef.current = input.selectionEnd;
  }

  /** A line range that is typed right after a completed mention replaces the space that the completion added. */
  function joinLineRange({ data }: InputEvent): void {
    const input = inputRef.current as HTMLTextAreaElement;
    const offset = completedOffsetRef.current;
    if (offset === input.selectionStart && /^[:#]/.test(data ?? '')) input.setSelectionRange(offset - 1, offset);
  }

  function sendMessage(): void {
    if (isEmpty) return;
    lastSentTextRef.current = text.trim();
    postToExtension({ type: 'send', text: text.trim(), images });
    setText('');
    setImages([]);
    setAttachmentError('');
    closeSuggestions();
    focusInput();
    onSend();
  }

  /** Returns undefined if `key` has its default effect. */
  function getKeyAction(key: string): (() => void) | undefined {
    if (selectedSuggestion) {
      if (key === 'ArrowDown' || key === 'ArrowUp') return () => moveSelection(key === 'ArrowDown' ? 1 : -1);
      if (key === 'Enter' && text.startsWith('/') && text === selectedSuggestion.insertText) return sendMessage;
      if (key === 'Enter' || key === 'Tab') return () => acceptSuggestion(selectedSuggestion.insertText);
      if (key === 'Escape') return closeSuggestions;
    }
    if (key === 'Enter') return sendMessage;
    if (key === 'Escape' && isRunning) return () => postAction('stop');
    return key === 'ArrowUp' && text === '' ? () => prependDraft(lastSentTextRef.current) : undefined;
  }

  function handleKeyDown(event: KeyboardEvent): void {
    if (['ArrowLeft', 'ArrowRight', 'Home', 'End'].includes(event.key)) closeSuggestions();
    const action = event.isComposing || event.shiftKey ? undefined : getKeyAction(event.key);
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }

  /** Stops at the first file that cannot be attached, and shows the error. */
  async function attachFiles(event: Event, dataTransfer: DataTransfer | null): Promise<void> {
    if (!dataTransfer?.files.length) return;
    event.preventDefault();
    setAttachmentError('');
    for (const [index, file] of [...dataTransfer.files].entries()) {
      if (images.length + index >= MAX_IMAGE_COUNT) {
        return setAttachmentError(`A message can have up to ${MAX_IMAGE_COUNT} images.`);
      }
      const image = await encodeImage(file).catch(() => undefined);
      if (!image)
        return setAttachmentError(`${file.name} is not an image that can be read. Mention other files with @.`);
      setImages((attached) => [...attached, image]);
      announceStatus('Image attached');
    }
  }

  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: pasting is the keyboard's equivalent of a drop.
    <div
      class="composer"
      onDragOver={(event) => event.preventDefault()}
      onDrop={(event) => attachFiles(event, event.dataTransfer)}
    >
      <SuggestionList suggestions={suggestions} selectedIndex={selectedIndex} onAccept={acceptSuggestion} />
      <DraftAttachments
        selection={state.selection}
        images={images}
        errorMessage={attachmentError}
        onRemoveImage={(index) => setImages(images.toSpliced(index, 1))}
      />
      <textarea
        ref={inputRef}
        rows={1}
        value={text}
        placeholder={getPlaceholder(state)}
        aria-label="Message"
        aria-autocomplete="list"
        aria-controls="suggestions"
        aria-activedescendant={selectedSuggestion && `suggestion-${selectedIndex}`}
        onBeforeInput={joinLineRange}
        onInput={readInput}
        onKeyDown={handleKeyDown}
        onBlur={closeSuggestions}
        onClick={closeSuggestions}
        // Office applications put an image of the copied text on the clipboard in addition to the text.
        onPaste={(event) =>
          event.clipboardData?.types.includes('text/plain') || attachFiles(event, event.clipboardData)
        }
      />
      <div class="toolbar">
        <Pickers state={state} />
        <div class="toolbar-actions">
          {isRunning && (
            <Button variant="secondary" title="Escape" onClick={() => postAction('stop')}>
              Stop
            </Button>
          )}
          {!(isRunning && isEmpty) && (
            <Button variant="primary" title="Enter" disabled={isEmpty} onClick={sendMessage}>
              {isRunning ? 'Queue' : 'Send'}
            </Button>
          )}
        </div>
      </div>
    </div>
  );
}

function getPlaceholder({ prompt, isRunning }: PanelState): string {
  if (prompt?.kind === 'plan') return 'Reply to the plan';
  return isRunning ? 'Queue a follow-up' : 'Describe a task, @file or /command';
}

function Pickers({ state: { agent, mode, model } }: { state: PanelState }): VNode {
  const { icon, label, description } = PERMISSION_MODE_DETAILS[mode];
  const modelLabel = model?.name.split('/').at(-1) ?? 'Choose a model';
  const modelTooltip = model ? `Model: ${model.name} on ${model.provider}` : modelLabel;
  return (
    <>
      <Picker action="chooseAgent" icon="hubot" label={agent} tooltip={`Agent: ${agent}`} />
      <Picker action="chooseMode" icon={icon} label={label} tooltip={`Permission mode: ${label}. ${description}`} />
      <Picker action="chooseModel" icon="chip" label={modelLabel} tooltip={modelTooltip} />
    </>
  );
}

/** A button that opens one of the editor's quick picks. */
function Picker(props: { action: PanelAction; icon: string; label: string; tooltip: string }): VNode {
  const { action, icon, label, tooltip } = props;
  return (
    <Button
      variant="text"
      class={`picker ${action}`}
      icon={icon}
      title={tooltip}
      aria-label={tooltip}
      aria-haspopup="listbox"
      onClick={() => postAction(action)}
    >
      <span class="picker-label">{label}</span>
    </Button>
  );
}
