import { expect, test } from 'vitest';
import { takeHead, takeTail, truncateEnd, truncateLine, truncateMiddle } from '../../src/util/text.ts';

test.each([takeHead, takeTail, truncateEnd, truncateLine, truncateMiddle].map((truncate) => [truncate.name, truncate]))(
  '%s keeps whole characters at every length',
  (_, truncate) => {
    for (let maxLength = 1; maxLength < 30; maxLength++) {
      expect(truncate(`a${'🙂'.repeat(100)}`, maxLength)).not.toMatch(/[\p{Surrogate}\uFFFD]/u);
    }
  },
);
