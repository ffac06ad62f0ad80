/** A prompt that is being written. Its text outlasts a reload, and its files a change of view. */

import { computed, effect, signal } from '@preact/signals';
import type { Prompt, PromptPart } from '../api/resources';
import { prompts } from '../api/rest';
import { recall, remember } from '../storage';

/** What providers take as a picture. Any other file is handed to the agent as a file. */
const PICTURES = ['image/png', 'image/jpeg', 'image/gif', 'image/webp'];

export interface Attachment {
  file: File;
  /** Set once it is uploaded. */
  id?: string;
}

/** `crypto.randomUUID` is missing from pages that are served without TLS. */
const randomId = (): string =>
  Array.from(crypto.getRandomValues(new Uint32Array(4)), (word) => word.toString(36)).join('');

export class Draft {
  private static readonly all = new Map<string, Draft>();
  readonly text = signal('');
  readonly attachments = signal<Attachment[]>([]);
  readonly isReady = computed(() => {
    const attachments = this.attachments.value;
    return (this.text.value.trim() !== '' || attachments.length > 0) && attachments.every(({ id }) => id);
  });
  /**
   * A prompt whose answer was lost may have arrived. Sent again with the same id, it cannot run twice. This is its
   * id, a space and its content, and is stored like the text that would be sent again.
   */
  private readonly lastTry = signal('');

  private constructor(key: string) {
    for (const [name, kept] of [
      [key, this.text],
      [`${key}:try`, this.lastTry],
    ] as const) {
      kept.value = recall('sessionStorage', name);
      effect(() => remember('sessionStorage', name, kept.value));
    }
    // The same words, written afresh, are a new prompt.
    effect(() => {
      if (!this.text.value) this.lastTry.value = '';
    });
  }

  static of(place: string): Draft {
    const draft = Draft.all.get(place) ?? new Draft(`draft:${place}`);
    Draft.all.set(place, draft);
    return draft;
  }

  async attach(file: File): Promise<void> {
    const pending: Attachment = { file };
    this.attachments.value = [...this.attachments.peek(), pending];
    try {
      const { id } = await prompts.upload(file);
      if (!this.attachments.peek().includes(pending)) await prompts.discardUpload(id);
      this.attachments.value = this.attachments.peek().map((one) => (one === pending ? { file, id } : one));
    } catch (error) {
      this.detach(pending);
      throw error;
    }
  }

  /** An upload never expires, and a session keeps its own copy of what was sent. */
  detach(attachment: Attachment): void {
    this.attachments.value = this.attachments.peek().filter((one) => one !== attachment);
    if (attachment.id) prompts.discardUpload(attachment.id).catch(() => undefined);
  }

  /** Clears what `deliver` took, and keeps all of it if that fails. */
  async send(deliver: (prompt: Prompt) => Promise<void>): Promise<void> {
    const [text, attachments] = [this.text.peek(), this.attachments.peek()];
    const content: PromptPart[] = attachments.map(({ file: { name, type }, id = '' }) =>
      PICTURES.includes(type)
        ? { type: 'image', name, source: { kind: 'file', file_id: id } }
        : { type: 'file', name, file_id: id },
    );
    if (text.trim()) content.unshift({ type: 'text', text });
    const tryOf = (id: string): string => `${id} ${JSON.stringify(content)}`;
    const [lastId = ''] = this.lastTry.peek().split(' ', 1);
    const prompt_id = this.lastTry.peek() === tryOf(lastId) ? lastId : `prompt_${randomId()}`;
    this.lastTry.value = tryOf(prompt_id);
    await deliver({ prompt_id, content });
    this.lastTry.value = '';
    if (this.text.peek().startsWith(text)) this.text.value = this.text.peek().slice(text.length);
    for (const attachment of attachments) this.detach(attachment);
  }
}
