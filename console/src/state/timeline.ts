/** The fold from one agent's messages to what is drawn. Each entry is a signal, so a delta redraws one. */

import { batch, type Signal, signal } from '@preact/signals';
import type {
  AgentMessage,
  Interaction,
  Step,
  System,
  Task,
  Text,
  Todo,
  ToolCall,
  Turn,
  User,
} from '../api/messages';
import { drop, dropWhere, type MapSignal, put } from './maps';

const MAX_LIVE_OUTPUT = 64_000;

export type Entry = User | Step | Text | ToolCall | System;

/** What follows one prompt, in order. */
export class TurnRecord {
  readonly turn = signal<Turn>();
  readonly entries: MapSignal<Signal<Entry>> = signal(new Map());
  /** By the id of their tool call. */
  readonly interactions: MapSignal<Interaction> = signal(new Map());

  set(id: string, entry: Entry): void {
    const known = this.entries.peek().get(id);
    if (known) known.value = entry;
    else put(this.entries, id, signal(entry));
  }

  list(): Entry[] {
    return [...this.entries.value.values()].map((entry) => entry.value);
  }

  prompt(): User | undefined {
    return this.list().find((entry) => entry.type === 'user');
  }
}

const turnNumber = (id: string): number => Number(/^t(\d+)/.exec(id)?.[1]);
/** A model chooses its calls' ids, so they are kept apart from the server's. */
const callKey = (id: string): string => `call:${id}`;

export class Timeline {
  /** Turns are numbered from 0 without a gap. The older ones are read when they are wanted. */
  readonly turnCount = signal(0);
  /** Notes from before the first turn. */
  readonly preamble = new TurnRecord();
  readonly queue: MapSignal<User> = signal(new Map());
  readonly tasks: MapSignal<Task> = signal(new Map());
  readonly todos = signal<Todo[]>([]);
  private readonly turns = signal<ReadonlyMap<number, TurnRecord>>(new Map());

  turn(number: number): TurnRecord | undefined {
    return this.turns.value.get(number);
  }

  last(): TurnRecord | undefined {
    return this.turn(this.turnCount.value - 1);
  }

  /** Where an undo goes back to: it also takes the turns that background tasks began since. */
  lastPrompt(): User | undefined {
    for (let number = this.turnCount.value - 1; ; number--) {
      const prompt = this.turn(number)?.prompt();
      if (!prompt?.origin) return prompt;
    }
  }

  /** Adds the turns of an older page that are missing. Those that are here may be newer than the page. */
  backfill(page: AgentMessage[]): void {
    const older = new Timeline();
    for (const message of page) older.apply(message);
    const existing = [...older.turns.peek()].filter(([number]) => number < this.turnCount.peek());
    batch(() => {
      this.turns.value = new Map([...existing, ...this.turns.peek()]);
      this.tasks.value = new Map([...older.tasks.peek(), ...this.tasks.peek()]);
      if (!older.turn(0)) return;
      for (const [id, note] of older.preamble.entries.peek()) this.preamble.set(id, note.peek());
    });
  }

  apply(message: AgentMessage): void {
    switch (message.type) {
      case 'turn':
        this.begin(message);
        break;
      case 'user':
        this.place(message);
        break;
      case 'step':
        this.recordOf(message.turn_id)?.set(message.step_id, message);
        break;
      case 'assistant':
      case 'thinking':
        this.recordOf(message.turn_id)?.set(message.message_id, message);
        break;
      case 'assistant.delta':
      case 'thinking.delta':
        this.extendText(message.message_id, message.text);
        break;
      case 'tool_call':
        this.replaceCall(message);
        break;
      case 'tool_call.delta':
        this.changeCall(message.tool_call_id, (call) => ({
          input_text: (call.input_text ?? '') + message.input_text,
        }));
        break;
      case 'tool.progress':
        this.changeCall(message.tool_call_id, (call) => ({
          progress: { text: ((call.progress?.text ?? '') + message.progress.text).slice(-MAX_LIVE_OUTPUT) },
        }));
        break;
      case 'interaction': {
        const record = this.recordOf(message.turn_id);
        if (record) put(record.interactions, message.tool_call_id, message);
        break;
      }
      case 'task':
        put(this.tasks, message.task_id, message);
        break;
      case 'todo':
        this.todos.value = message.items;
        break;
      case 'system':
        this.note(message);
        break;
    }
  }

  private recordOf(id: string): TurnRecord | undefined {
    return this.turns.peek().get(turnNumber(id));
  }

  private begin(turn: Turn): void {
    const number = turnNumber(turn.turn_id);
    let record = this.recordOf(turn.turn_id);
    if (!record) {
      record = new TurnRecord();
      this.turns.value = new Map(this.turns.peek()).set(number, record);
      this.turnCount.value = Math.max(this.turnCount.peek(), number + 1);
    }
    record.turn.value = turn;
  }

  private place(user: User): void {
    const id = `prompt:${user.message_id}`;
    if (user.turn_id) this.recordOf(user.turn_id)?.set(id, user);
    else if (user.blocked) this.append(id, user);

    if (user.turn_id || user.blocked || user.aborted) drop(this.queue, user.message_id);
    else put(this.queue, user.message_id, user);
  }

  private extendText(id: string, more: string): void {
    const entry = this.recordOf(id)?.entries.peek().get(id);
    const text = entry?.peek();
    if (entry && (text?.type === 'assistant' || text?.type === 'thinking')) {
      entry.value = { ...text, text: text.text + more };
    }
  }

  /** A call that is sent again has only its latest output, so what was gathered is kept until it ends. */
  private replaceCall(call: ToolCall): void {
    const [record, key] = [this.recordOf(call.turn_id), callKey(call.tool_call_id)];
    const known = record?.entries.peek().get(key)?.peek();
    const gathered = known?.type === 'tool_call' && call.status === 'running' ? known.progress : undefined;
    record?.set(key, { ...call, progress: gathered ?? call.progress });
  }

  private changeCall(id: string, change: (call: ToolCall) => Partial<ToolCall>): void {
    const entry = this.last()?.entries.peek().get(callKey(id));
    const call = entry?.peek();
    if (entry && call?.type === 'tool_call') entry.value = { ...call, ...change(call) };
  }

  private note(note: System): void {
    const removed = new Set(
      note.subtype === 'undo' || note.subtype === 'clear' ? note.payload.removed_ids : [],
    );
    if (removed.size) this.remove(removed);
    // After a crash, the note that takes back an unsaved turn removes itself too.
    if (!removed.has(note.system_id)) this.append(note.system_id, note);
  }

  private remove(ids: Set<string>): void {
    let count = this.turnCount.peek();
    while (ids.has(`t${count - 1}`)) count--;
    this.turnCount.value = count;
    this.turns.value = new Map([...this.turns.peek()].filter(([number]) => number < count));
    for (const record of this.records()) dropWhere(record.entries, (_, id) => ids.has(id));
  }

  /** Puts what belongs to no turn after the latest one, unless it has a place already. */
  private append(id: string, entry: Entry): void {
    const latest = this.turnCount.peek() ? this.last() : this.preamble;
    (this.records().find((record) => record.entries.peek().has(id)) ?? latest)?.set(id, entry);
  }

  private records(): TurnRecord[] {
    return [this.preamble, ...this.turns.peek().values()];
  }
}
