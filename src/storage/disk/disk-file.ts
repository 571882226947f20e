/** A file that holds records or content. */
export interface DiskFile {
  readonly path: string;
}
