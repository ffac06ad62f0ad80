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
  /** A prompt whose answer was lost may have arrived. Sent again with the same id, it cannot run twice. */
  private lastTry?: Prompt;

  private constructor(key: string) {
    this.text.value = recall('sessionStorage', key);
    effect(() => remember('sessionStorage', key, this.text.value));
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
    if (!this.lastTry || JSON.stringify(this.lastTry.content) !== JSON.stringify(content)) {
      this.lastTry = { prompt_id: `prompt_${randomId()}`, content };
    }
    await deliver(this.lastTry);
    this.lastTry = undefined;
    if (this.text.peek().startsWith(text)) this.text.value = this.text.peek().slice(text.length);
    for (const attachment of attachments) this.detach(attachment);
  }
}
