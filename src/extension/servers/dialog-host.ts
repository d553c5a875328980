// The host for actions of the MCP Servers view. It prompts with dialogs and input boxes, since no conversation is involved.
import * as vscode from 'vscode';
import { DENIAL } from '../../agent/approval-decision.ts';
import type { AgentHost, Question, QuestionAnswers } from '../../agent/host.ts';
import { revealControlCharacters } from '../../util/sanitize.ts';
import { confirmInDialog, escapeMarkdownLinks } from '../common/notifications.ts';

export const dialogHost: AgentHost = {
  emit: () => {},
  async approve({ title, detail, reason }) {
    const text = revealControlCharacters(`${reason}\n\n${detail}`);
    return (await confirmInDialog(revealControlCharacters(title), 'Always Allow', text)) ? 'always' : DENIAL;
  },
  async askQuestions({ title, questions }) {
    const answers: QuestionAnswers = [];
    for (const question of questions) {
      const answer = await promptAnswer(title, question);
      if (answer === undefined) return undefined;
      answers.push([answer]);
    }
    return answers;
  },
  async openUrl(url) {
    // In a remote window, this forwards the port of the OAuth redirect to the browser's machine.
    const redirectUrl = new URL(url).searchParams.get('redirect_uri');
    if (redirectUrl && vscode.env.remoteName) await vscode.env.asExternalUri(vscode.Uri.parse(redirectUrl));
    if (!(await vscode.env.openExternal(vscode.Uri.parse(url)))) throw new Error('The page was not opened.');
    // The page may open in a browser profile that is not signed in, or not at all.
    void vscode.window
      .showInformationMessage('Continue in your browser.', 'Copy Link')
      .then((choice) => choice && vscode.env.clipboard.writeText(url));
  },
};

/** Handles the two kinds of `${input:…}`: a text and a single choice. */
async function promptAnswer(title: string, question: Question): Promise<string | undefined> {
  const { text, options, isSecret, defaultAnswer } = question;
  if (options.length > 0) {
    return (await vscode.window.showQuickPick(options, { title, placeHolder: text, ignoreFocusOut: true }))?.label;
  }
  const prompt = escapeMarkdownLinks(text);
  return vscode.window.showInputBox({
    title,
    prompt,
    password: isSecret,
    value: defaultAnswer?.[0],
    ignoreFocusOut: true,
  });
}
