/** A signal notices only a new value, so a map in one is copied to be changed. */

import type { Signal } from '@preact/signals';

export type MapSignal<Value> = Signal<ReadonlyMap<string, Value>>;

export function put<Value>(map: MapSignal<Value>, key: string, value: Value): void {
  map.value = new Map(map.peek()).set(key, value);
}

export function dropWhere<Value>(
  map: MapSignal<Value>,
  isGone: (value: Value, key: string) => boolean,
): void {
  const kept = [...map.peek()].filter(([key, value]) => !isGone(value, key));
  if (kept.length < map.peek().size) map.value = new Map(kept);
}

export function drop<Value>(map: MapSignal<Value>, key: string): void {
  dropWhere(map, (_, other) => other === key);
}
