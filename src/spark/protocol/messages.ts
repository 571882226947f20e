// What Spark sends inside its RPC frames.
import { bytes, flag, i32, i64, listOf, MessageCodec, type MessageOf, text, u8 } from './fields.ts';

const executor = { appId: text, execId: text };

const BLOCK_MESSAGES = {
  OpenBlocks: [0, { ...executor, blockIds: listOf(text) }],
  RegisterExecutor: [2, { ...executor, localDirs: listOf(text), subDirsPerLocalDir: i32, shuffleManager: text }],
  StreamHandle: [3, { streamId: i64, numChunks: i32 }],
  RemoveBlocks: [7, { ...executor, blockIds: listOf(text) }],
  BlocksRemoved: [8, { numRemovedBlocks: i32 }],
  FetchShuffleBlocks: [
    9,
    { ...executor, shuffleId: i32, mapIds: listOf(i64), reduceIds: listOf(listOf(i32)), batchFetchEnabled: flag },
  ],
  GetLocalDirsForExecutors: [10, { appId: text, execIds: listOf(text) }],
  LocalDirsForExecutors: [11, { execIds: listOf(text), numLocalDirsByExec: listOf(i32), allLocalDirs: listOf(text) }],
  DiagnoseCorruption: [16, { ...executor, shuffleId: i32, mapId: i64, reduceId: i32, checksum: i64, algorithm: text }],
  CorruptionCause: [17, { cause: u8 }],
} as const;

export const blockMessages = new MessageCodec('message', BLOCK_MESSAGES);
export type BlockMessage<Type = keyof typeof BLOCK_MESSAGES> = Extract<
  MessageOf<typeof BLOCK_MESSAGES>,
  { type: Type }
>;

/** The values of a `CorruptionCause`. */
export const Cause = {
  DISK_ISSUE: 0,
  NETWORK_ISSUE: 1,
  UNKNOWN_ISSUE: 2,
  CHECKSUM_VERIFY_PASS: 3,
  UNSUPPORTED_CHECKSUM_ALGORITHM: 4,
} as const;

const PUSH_CODES = {
  PushBlockStream: 12,
  FinalizeShuffleMerge: 13,
  FetchShuffleBlockChunks: 15,
  RemoveShuffleMerge: 19,
};

/** Whether the message belongs to push-based shuffle. */
export function isPushMessage(encoded: Buffer): boolean {
  return Object.values(PUSH_CODES).includes(encoded[0]);
}

const AUTH_MESSAGES = {
  SaslMessage: [0xea, { appId: text, token: bytes }],
  AuthMessage: [0xfb, { appId: text, salt: bytes, ciphertext: bytes }],
} as const;

export const authMessages = new MessageCodec('authentication message', AUTH_MESSAGES);
export type AuthMessage = Extract<MessageOf<typeof AUTH_MESSAGES>, { type: 'AuthMessage' }>;
