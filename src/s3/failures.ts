// Sorts S3's failures into those that may pass and those that will not, and puts the cause into words.
import type { IncomingMessage } from 'node:http';
import { BlockyardError } from '../core/errors.ts';
import type { BucketSettings } from './settings.ts';
import { textOf } from './xml.ts';

/** 409 is a conditional write that raced with another. */
const PASSING_STATUSES = [408, 409, 429, 500, 502, 503, 504];
/** These come with a 400, or within a 200. A wrong digest means that the body was damaged on its way. */
const PASSING_CODES = [
  'InternalError',
  'SlowDown',
  'ServiceUnavailable',
  'RequestTimeout',
  'BadDigest',
  'XAmzContentChecksumMismatch',
  'IncompleteBody',
];
const CREDENTIAL_CODES = [
  'InvalidAccessKeyId',
  'SignatureDoesNotMatch',
  'InvalidToken',
  'InvalidTokenId',
  'ExpiredToken',
];

/** An answer that is not the one asked for. It keeps nothing else of the body, which may quote keys and tokens. */
export class ErrorReply extends Error {
  readonly status: number;
  /** S3's name for the failure, such as `NoSuchKey`. A reply to `HEAD` has none. */
  readonly s3Code: string;
  readonly region: string | undefined;

  constructor({ statusCode = 0, headers }: IncomingMessage, body: string) {
    const s3Code = wordIn(textOf(body, 'Code')) ?? '';
    super(`It answered ${statusCode} ${s3Code}`.trim());
    this.status = statusCode;
    this.s3Code = s3Code;
    this.region = wordIn(headers['x-amz-bucket-region'] ?? textOf(body, 'Region'));
  }
}

function wordIn(text: unknown): string | undefined {
  return typeof text === 'string' && /^[\w.-]{1,64}$/.test(text) ? text : undefined;
}

export function isReply(error: unknown, status: number): error is ErrorReply {
  return error instanceof ErrorReply && error.status === status;
}

/** Whether the object or upload is missing, as opposed to the whole bucket. */
export function isMissing(error: unknown): boolean {
  return isReply(error, 404) && error.s3Code !== 'NoSuchBucket';
}

export function mayPass(error: unknown): boolean {
  if (error instanceof ErrorReply)
    return PASSING_STATUSES.includes(error.status) || PASSING_CODES.includes(error.s3Code);
  const { code = '' } = error as NodeJS.ErrnoException;
  return !(error instanceof BlockyardError) && !/CERT|SIGNATURE|^ERR_(SSL|TLS)_|^EPROTO$/.test(code);
}

/** `action` completes "Could not …". */
export function bucketError(settings: BucketSettings, action: string, failure: unknown): BlockyardError {
  if (failure instanceof BlockyardError) return failure;
  const { message, code } = failure as NodeJS.ErrnoException;
  const what = `Could not ${action} in ${settings.url}, at ${new URL(settings.address).origin}.`;
  const why = `${(message || code)?.trim()}.`;
  if (mayPass(failure)) return new BlockyardError('ERR_BUCKET_UNAVAILABLE', `${what} ${why}`, { cause: failure });
  const advice =
    failure instanceof ErrorReply ? adviceFor(settings, failure) : 'Check the endpoint and its certificate.';
  return new BlockyardError('ERR_BUCKET_REFUSED', `${what} ${why} ${advice}`.trim(), { cause: failure });
}

function adviceFor(settings: BucketSettings, { status, s3Code, region }: ErrorReply): string {
  if (s3Code === 'NoSuchBucket') return `The bucket "${settings.name}" does not exist: create it first.`;
  if (CREDENTIAL_CODES.includes(s3Code)) return 'The credentials are wrong, or have expired.';
  if (s3Code === 'RequestTimeTooSkewed') return "This machine's clock is too far from the server's.";
  if (region !== undefined && region !== settings.region) {
    return `The bucket is in the region ${region}, not ${settings.region}: set "region" or AWS_REGION.`;
  }
  if (s3Code === 'AuthorizationHeaderMalformed') return `Check the region, which is set to ${settings.region}.`;
  if (status >= 300 && status < 400) return 'Redirects are not followed: check the endpoint and the region.';
  if (status === 401 || status === 403) return 'The credentials are wrong, or do not allow this.';
  return s3Code === '' ? 'Check that the endpoint is that of an S3 service.' : '';
}
