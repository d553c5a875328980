// The commands that are still running after their tool call has ended.
import type { VNode } from 'preact';
import { Button } from '../components/button.tsx';
import type { BackgroundCommandRow } from '../protocol.ts';
import { postToExtension } from './vscode-api.ts';

export function BackgroundCommands({ commands }: { commands: BackgroundCommandRow[] }): VNode | null {
  if (commands.length === 0) return null;
  return (
    <section class="background-commands" aria-label="Background commands">
      <p class="muted">Background commands</p>
      <ul>
        {commands.map(({ id, command }) => (
          <li key={id} class="row">
            <code class="row-text" title={command}>
              {command}
            </code>
            <Button
              variant="text"
              aria-label={`Stop ${command}`}
              onClick={() => postToExtension({ type: 'stopCommand', id })}
            >
              Stop
            </Button>
          </li>
        ))}
      </ul>
    </section>
  );
}
