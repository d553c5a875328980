import { expect, test } from 'vitest';
import { parseReviewVerdict } from '../../src/swarm/review.ts';

test.each([
  ['Fine.\nVERDICT: APPROVE', 'approved'],
  ['**Verdict:** approved.', 'approved'],
  ['LGTM', 'approved'],
  ['VERDICT: APPROVE with two small notes', 'approved'],
  ['VERDICT: REJECT because the test fails', 'rejected'],
  ['I cannot approve this.\n\nVerdict: not approved', 'rejected'],
  ['Changes requested: add a test.', 'rejected'],
  ['Approve the request only after the login.', undefined],
  ['The code may reject a promise.', undefined],
])('parseReviewVerdict(%j) returns %s', (reviewText, expectedVerdict) => {
  expect(parseReviewVerdict(reviewText)).toBe(expectedVerdict);
});
