// The review loop of the `ring` topology: another agent reviews a subtask's changes before they are merged.
import { RoundhouseError } from '../util/errors.ts';
import type { SendMessage } from './agent-conversation.ts';
import { buildRevisionMessage, VERDICT_REQUEST } from './prompts.ts';
import type { SubtaskWarning } from './state/task.ts';

const MAX_REVISIONS = 2;
/** Capture group 1 matches only for an approval. */
const VERDICT_SOURCE = String.raw`[^\p{L}\n]*(?:(approved?|lgtm)|reject(?:ed)?|not approved|changes requested|request changes)\b`;
const LABELLED_VERDICT_PATTERN = new RegExp(`verdict${VERDICT_SOURCE}`, 'giu');
/** A verdict word that starts a line and is not the first word of a sentence. */
const UNLABELLED_VERDICT_PATTERN = new RegExp(String.raw`^${VERDICT_SOURCE}(?! \p{L})`, 'gimu');

type ReviewVerdict = 'approved' | 'rejected';

interface Review {
  text: string;
  verdict: ReviewVerdict | undefined;
}

export interface WorkerReport {
  text: string;
  warning?: SubtaskWarning;
}

/** Alternates reviews and revisions, and resolves to the subtask's result. Throws after `MAX_REVISIONS` revisions. */
export async function reviewUntilApproved(
  initialResponse: string,
  sendToAuthor: SendMessage,
  reviewerName: string,
  reviewResponse: (authorResponse: string) => Promise<Review>,
): Promise<WorkerReport> {
  let response = initialResponse;
  for (let revisionCount = 0; ; revisionCount++) {
    const { text, verdict } = await reviewResponse(response);
    if (verdict === 'approved') return { text: `${response}\n\nApproved by ${reviewerName}.` };
    if (verdict === undefined) {
      return {
        text: `${response}\n\nReviewed by ${reviewerName}, which gave no verdict:\n${text}`,
        warning: 'no_verdict',
      };
    }
    if (revisionCount === MAX_REVISIONS)
      throw new RoundhouseError('review_failed', `Rejected by ${reviewerName}: ${text}`);
    response = await sendToAuthor(buildRevisionMessage(text));
  }
}

/** Returns the last labelled verdict in `reviewText`, or else the last unlabelled one, or undefined if it has none. */
export function parseReviewVerdict(reviewText: string): ReviewVerdict | undefined {
  const matches = [
    ...reviewText.matchAll(UNLABELLED_VERDICT_PATTERN),
    ...reviewText.matchAll(LABELLED_VERDICT_PATTERN),
  ];
  const match = matches.at(-1);
  return match && (match[1] === undefined ? 'rejected' : 'approved');
}

/** Sends `message` to a reviewer, and asks once more if its response has no verdict. */
export async function requestReview(sendToReviewer: SendMessage, message: string): Promise<Review> {
  const text = await sendToReviewer(message);
  return { text, verdict: parseReviewVerdict(text) ?? parseReviewVerdict(await sendToReviewer(VERDICT_REQUEST)) };
}
