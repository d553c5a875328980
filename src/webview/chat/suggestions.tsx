// Autocompletes `@file` anywhere in the input box, and `/command` at its start.
import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { formatMention, getBaseName, getDirectoryName } from '../../util/file-links.ts';
import { useHostMessage } from '../components/hooks.ts';
import { Icon } from '../components/icon.tsx';
import type { ExtensionMessage, PanelState } from '../protocol.ts';
import { postToExtension } from './vscode-api.ts';

interface Suggestion {
  icon: string;
  label: string;
  detail: string;
  insertText: string;
}

interface SuggestionState {
  suggestions: Suggestion[];
  selectedIndex: number;
  /** Wraps around at both ends. */
  moveSelection(step: 1 | -1): void;
}

/** Returns the `@…` or `/…` token that ends `textBeforeCaret`, or the empty string. A mention with lines is complete. */
export const findCompletionToken = (textBeforeCaret: string): string =>
  /^\/\S*$|(?<![^\s(])@(?!\S*(?::|#L)[\dL-]*$)[^\s@]*$/.exec(textBeforeCaret)?.[0] ?? '';

/** `token` is the result of `findCompletionToken`, or the empty string to close the list. */
export function useSuggestions(token: string, commands: PanelState['commands']): SuggestionState {
  const [paths, setPaths] = useState<string[]>([]);
  const [selectedIndex, setSelectedIndex] = useState(0);
  const isMention = token.startsWith('@');
  const query = token.slice(1);
  useLayoutEffect(() => {
    setSelectedIndex(0);
    if (isMention) postToExtension({ type: 'findFiles', query });
    else setPaths([]);
  }, [token]);
  useHostMessage((message: ExtensionMessage) => {
    if (message.type === 'files' && token === `@${message.query}`) setPaths(message.paths);
  });
  const matchingCommands = token ? findMatchingCommands(commands, query) : [];
  const suggestions = isMention ? paths.map(createFileSuggestion) : matchingCommands.map(createCommandSuggestion);
  return {
    suggestions,
    selectedIndex: Math.min(selectedIndex, suggestions.length - 1),
    moveSelection: (step) => setSelectedIndex((selectedIndex + step + suggestions.length) % suggestions.length),
  };
}

/** Sorts by the offset of the match, so that `/review` precedes `/code-review`. */
function findMatchingCommands(commands: PanelState['commands'], query: string): PanelState['commands'] {
  const getOffset = ({ name }: { name: string }): number => name.toLowerCase().indexOf(query.toLowerCase());
  return commands.filter((command) => getOffset(command) >= 0).sort((a, b) => getOffset(a) - getOffset(b));
}

function createFileSuggestion(path: string): Suggestion {
  return { icon: 'file', label: getBaseName(path), detail: getDirectoryName(path), insertText: formatMention(path) };
}

function createCommandSuggestion({ name, description }: PanelState['commands'][number]): Suggestion {
  return { icon: 'zap', label: `/${name}`, detail: description, insertText: `/${name}` };
}

interface SuggestionListProps extends Omit<SuggestionState, 'moveSelection'> {
  onAccept(insertText: string): void;
}

export function SuggestionList({ suggestions, selectedIndex, onAccept }: SuggestionListProps): VNode {
  const listRef = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    listRef.current?.children[selectedIndex]?.scrollIntoView({ block: 'nearest' });
  }, [selectedIndex]);
  return (
    <div id="suggestions" role="listbox" aria-label="Suggestions" hidden={suggestions.length === 0} ref={listRef}>
      {suggestions.map(({ icon, label, detail, insertText }, index) => (
        <div
          id={`suggestion-${index}`}
          class="row"
          role="option"
          title={detail}
          tabIndex={-1}
          aria-selected={index === selectedIndex}
          onMouseDown={(event) => {
            // Keeps the focus in the input box.
            event.preventDefault();
            onAccept(insertText);
          }}
        >
          <Icon name={icon} />
          <span class="file-name">{label}</span>
          <span class="file-directory">{detail}</span>
        </div>
      ))}
    </div>
  );
}
