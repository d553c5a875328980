import type { VNode } from 'preact';
import { findErrorLocation } from '../../util/file-links.ts';
import { Button } from '../components/button.tsx';
import { Notice } from '../components/notice.tsx';
import type { NoticeItem } from '../protocol.ts';
import { openFile, postAction } from './vscode-api.ts';

/** A notice with a button for each remediation, and one for the file in which it reports an error. */
export function NoticeRow({ level, text, remediations = [] }: Omit<NoticeItem, 'kind'>): VNode {
  const file = level === 'info' ? undefined : findErrorLocation(text);
  return (
    <Notice level={level} text={text}>
      {remediations.map(({ label, action }, index) => (
        <Button variant={index === 0 ? 'primary' : 'secondary'} onClick={() => postAction(action)}>
          {label}
        </Button>
      ))}
      {file && (
        <Button variant="secondary" onClick={() => openFile(file)}>
          Open file
        </Button>
      )}
    </Notice>
  );
}
