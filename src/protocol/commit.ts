// A copy's spec and receipt, a commit and its answer, as tuples. Their JSON is the main cost of a small put.

import type { BlockKey } from '../core/block-id.ts';
import type { BucketPlace } from '../storage/version.ts';
import type { CommitAnswer, CommitRequest, CopySpec, Receipt } from './cluster.ts';
import { type PackedStatus, packStatus, unpackStatus } from './status.ts';

export type PackedSpec = [key: BlockKey, writeId: number, traits: number, rare?: Pick<CopySpec, 'extras' | 'inBucket'>];

export type PackedReceipt = [
  nodeId: string,
  incarnation: number,
  tiers: number,
  sizeBytes: number,
  place?: BucketPlace,
];

type Conditions = Pick<CommitRequest, 'extras' | 'lifeMs' | 'ifAbsent' | 'claimId'>;

export type PackedCommit = [
  key: BlockKey,
  writeId: number,
  traits: number,
  receipts: PackedReceipt[],
  rare?: Conditions,
];

export type PackedAnswer = [sequence: number, status?: PackedStatus];

/** For content that comes whole, and so needs no hint of its size. */
export function packSpec({ key, writeId, traits, extras, inBucket }: CopySpec): PackedSpec {
  const isPlain = extras === undefined && inBucket === undefined;
  return isPlain ? [key, writeId, traits] : [key, writeId, traits, { extras, inBucket }];
}

export function unpackSpec([key, writeId, traits, rare]: PackedSpec): CopySpec {
  return { key, writeId, traits, extras: rare?.extras, inBucket: rare?.inBucket };
}

export function packCommit(request: CommitRequest): PackedCommit {
  const { key, writeId, traits, receipts, extras, lifeMs, ifAbsent, claimId } = request;
  const packed = receipts.map(packReceipt);
  const isPlain = extras === undefined && !ifAbsent && claimId === undefined;
  return isPlain
    ? [key, writeId, traits, packed]
    : [key, writeId, traits, packed, { extras, lifeMs, ifAbsent, claimId }];
}

export function packReceipt({ nodeId, incarnation, tiers, sizeBytes, place }: Receipt): PackedReceipt {
  return place ? [nodeId, incarnation, tiers, sizeBytes, place] : [nodeId, incarnation, tiers, sizeBytes];
}

export function unpackReceipt([nodeId, incarnation, tiers, sizeBytes, place]: PackedReceipt): Receipt {
  return { nodeId, incarnation, tiers, sizeBytes, place };
}

export function unpackCommit([key, writeId, traits, packed, rare = {}]: PackedCommit): CommitRequest {
  const { extras, lifeMs, ifAbsent, claimId } = rare;
  return { key, writeId, traits, receipts: packed.map(unpackReceipt), extras, lifeMs, ifAbsent, claimId };
}

export function packAnswer({ sequence, status }: CommitAnswer): PackedAnswer {
  return status === undefined ? [sequence] : [sequence, packStatus(status)];
}

export function unpackAnswer(key: BlockKey, [sequence, status]: PackedAnswer): CommitAnswer {
  return { status: status && unpackStatus(key, status), sequence };
}
