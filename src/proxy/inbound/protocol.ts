import type { IncomingMessage } from 'node:http';
import type { ApiError } from '../core/api-error.ts';
import type { MessagesRequest } from '../core/messages.ts';
import type { InboundProtocolName, NeutralEvent } from '../core/stream-events.ts';
import type { RequestPurpose } from './messages-validation.ts';
import type { EncodedError, ResponseWriter } from './response-writer.ts';

/** A client-facing API. It converts requests to the internal format, and neutral events and errors to bytes. */
export interface InboundProtocol {
  readonly name: InboundProtocolName;
  /** The SSE frame that keeps a stream open while the model produces no output. */
  readonly keepAliveFrame: string;
  /** Validates a parsed JSON body and converts it to the internal format. Throws an `ApiError` with status 400. */
  parseRequest(body: unknown, purpose: RequestPurpose): InboundRequest;
  encodeError(error: ApiError): EncodedError;
}

export interface InboundRequest {
  body: MessagesRequest;
  /** The bytes of the client's body that only encode reasoning state, and so are not prompt text. */
  overheadByteCount?: number;
  /** Creates the encoder for one upstream attempt. */
  createEncoder(writer: ResponseWriter, options: EncoderOptions): ResponseEncoder;
}

export interface EncoderOptions {
  /** The model that serves this attempt. */
  model: string;
  estimatedInputTokens: number;
  /** The reasoning state of a tool call may follow the call. */
  hasTrailingReasoning: boolean;
}

/** Must write nothing before its first event, because a failed attempt is retried only if nothing was written. */
export interface ResponseEncoder {
  encode(event: NeutralEvent): void;
  /** Replaces `EncodedError.frame`, in a protocol whose error events refer to the stream so far. */
  formatErrorFrame?(error: ApiError): string;
}

/** One HTTP request from a client. */
export interface RequestContext {
  incoming: IncomingMessage;
  path: string;
  /** The query string, including its `?`. */
  search: string;
  /** The protocol of the matched route, which also formats errors. */
  protocol: InboundProtocol;
  writer: ResponseWriter;
}
