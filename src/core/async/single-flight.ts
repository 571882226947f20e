import { TransientMap } from '../transient-map.ts';

/** Runs one piece of work at a time for each key. Whoever asks while it is under way shares its outcome. */
export class SingleFlight<Result, Key = void> {
  readonly #underWay = new TransientMap<Key, Promise<Result>>();

  has(key: Key): boolean {
    return this.#underWay.has(key);
  }

  run(work: () => Promise<Result>, key: Key): Promise<Result> {
    let flight = this.#underWay.get(key);
    if (flight === undefined) {
      flight = work().finally(() => this.#underWay.delete(key));
      this.#underWay.set(key, flight);
    }
    return flight;
  }
}
