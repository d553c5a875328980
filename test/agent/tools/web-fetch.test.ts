import { expect, test } from 'vitest';
import { DENIAL } from '../../../src/agent/approval-decision.ts';
import { createToolFixture, getRejectionMessage, startWebServer } from './fixture.ts';

const createResponder =
  (type, body, status = 200) =>
  (_, response) =>
    response.writeHead(status, { 'content-type': type }).end(body);

test('WebFetch sends no request until the host is approved, and "always" applies to later sessions', async () => {
  const html = '<script>evil()</script><h1>Title</h1><p>See <a href="/next">this</a> &amp; that';
  const { url, requests } = await startWebServer(createResponder('text/html', html));
  const fixture = createToolFixture();
  await getRejectionMessage(fixture.callTool('WebFetch', { url }));
  expect(requests).toEqual([]);
  fixture.decision = 'always';
  expect(await fixture.callTool('WebFetch', { url })).toBe(`Title\n\nSee this [${url}/next] & that`);
  const laterFixture = createToolFixture({}, { root: fixture.root });
  await laterFixture.callTool('WebFetch', { url: `${url}/next` });
  expect(laterFixture.approvalRequests).toEqual([]);
});

test('a page that declares ISO-8859-1 is decoded with it', async () => {
  const { url } = await startWebServer(
    createResponder('text/html; charset=iso-8859-1', Buffer.from('<p>café', 'latin1')),
  );
  expect(await createToolFixture({}, { decision: 'once' }).callTool('WebFetch', { url })).toBe('café');
});

test('a page that declares the unknown charset utf8mb4 is decoded as UTF-8', async () => {
  const { url } = await startWebServer(createResponder('text/html; charset=utf8mb4', '<p>café'));
  expect(await createToolFixture({}, { decision: 'once' }).callTool('WebFetch', { url })).toBe('café');
});

test('a redirect to another host requires another approval', async () => {
  const other = await startWebServer(createResponder('text/plain', 'there'));
  const first = await startWebServer((request, response) =>
    response.writeHead(302, { location: request.url === '/' ? '/away' : other.url }).end(),
  );
  const fixture = createToolFixture({}, { decision: ({ reason }) => (reason ? DENIAL : 'once') });
  expect(await getRejectionMessage(fixture.callTool('WebFetch', { url: first.url }))).toMatch(/redirects there/);
  expect(fixture.approvalRequests).toHaveLength(2);
  expect(other.requests).toEqual([]);
  fixture.decision = 'once';
  expect(await fixture.callTool('WebFetch', { url: first.url })).toBe('there');
});

test('an endless response is truncated, and offset continues it without another request', async () => {
  const { url, requests } = await startWebServer((_, response) => {
    const writeChunk = () => response.write('x'.repeat(100_000));
    response.on('drain', writeChunk);
    writeChunk();
  });
  const fixture = createToolFixture({}, { decision: 'once' });
  expect(await fixture.callTool('WebFetch', { url })).toMatch(/^x{30000}\n\[Truncated.*offset=30000\]$/);
  expect(await fixture.callTool('WebFetch', { url, offset: 30_000 })).toMatch(/offset=60000/);
  expect(requests).toHaveLength(1);
});

test('HTTP 404, binary content, a redirect loop and a file URL are each rejected with the cause', async () => {
  const fixture = createToolFixture({}, { decision: 'once' });
  const getFetchError = async (handler) =>
    getRejectionMessage(fixture.callTool('WebFetch', { url: (await startWebServer(handler)).url }));
  expect(await getFetchError(createResponder('text/plain', 'gone', 404))).toMatch(/HTTP 404 gone/);
  expect(await getFetchError(createResponder('application/zip', 'PK'))).toMatch(/application\/zip, not text/);
  expect(await getFetchError((_, response) => response.writeHead(302, { location: '/' }).end())).toMatch(
    /more than 10/,
  );
  expect(await getRejectionMessage(fixture.callTool('WebFetch', { url: `file://${fixture.root}` }))).toMatch(
    /not an http/,
  );
});
