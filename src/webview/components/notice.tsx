import type { ComponentChildren, VNode } from 'preact';
import { Icon, ScreenReaderText } from './icon.tsx';

interface NoticeProps {
  level: 'info' | 'warning' | 'error';
  text: string;
  /** The buttons under the text. */
  children?: ComponentChildren;
}

export function Notice({ level, text, children }: NoticeProps): VNode {
  return (
    <div class={`notice ${level}`}>
      <Icon name={level} />
      <p>
        {level !== 'info' && <ScreenReaderText>{level}: </ScreenReaderText>}
        {text}
      </p>
      <div class="buttons">{children}</div>
    </div>
  );
}
