import { ArrowUp, ListPlus, Paperclip, Square, X } from 'lucide-preact';
import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { AgentConfig, Prompt } from '../../api/resources';
import { t } from '../../i18n';
import type { Draft } from '../../state/draft';
import { IconButton, Problem, Spinner } from '../../ui/controls';
import { set, useAction } from '../../ui/hooks';
import { hasKeyboard, isComposing, isSecondClick } from '../../ui/keys';
import { attempt } from '../../ui/Toasts';
import { AgentSettings } from './AgentSettings';

/** What becomes of a prompt that is sent while the agent works. */
export type Urgency = 'queue' | 'steer';

interface Props {
  draft: Draft;
  settings: AgentConfig;
  onConfigure(change: Partial<AgentConfig>): void;
  onSend(prompt: Prompt, urgency: Urgency): Promise<void>;
  /** Given while the agent works. */
  onStop?(): void;
  children?: ComponentChildren;
}

function Attachments({ draft }: { draft: Draft }) {
  if (!draft.attachments.value.length) return null;
  return (
    <ul class="actions attachments">
      {draft.attachments.value.map((attachment, place) => (
        <li key={place} class="chip">
          {attachment.id ? <Paperclip /> : <Spinner />}
          <span>{attachment.file.name}</span>
          <IconButton
            class="small"
            icon={X}
            label={t().common.remove}
            onClick={() => draft.detach(attachment)}
          />
        </li>
      ))}
    </ul>
  );
}

export function Composer({ draft, settings, onConfigure, onSend, onStop, children }: Props) {
  const [box, picker] = [useRef<HTMLTextAreaElement>(null), useRef<HTMLInputElement>(null)];
  const [sending, words] = [useAction(), t().composer];
  useLayoutEffect(() => {
    // On a phone this would cover the conversation with a keyboard.
    if (hasKeyboard()) box.current?.focus();
  }, []);
  useLayoutEffect(() => {
    if (!box.current || CSS.supports('field-sizing', 'content')) return;
    box.current.style.height = 'auto';
    box.current.style.height = `${box.current.scrollHeight}px`;
  }, [draft.text.value]);

  const send = (urgency: Urgency): void => {
    if (draft.isReady.value) sending.run(() => draft.send((prompt) => onSend(prompt, urgency)));
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    if (isComposing(event)) return;
    if (event.key === 'Escape') box.current?.blur();
    const isChord = event.ctrlKey || event.metaKey;
    // A touch keyboard has no Shift+Enter, so there Enter makes a new line.
    if (event.key !== 'Enter' || event.shiftKey || !(isChord || hasKeyboard())) return;
    event.preventDefault();
    send(isChord ? 'steer' : 'queue');
  };
  // Stop takes the place of Send between the two halves of a double click.
  const stop = (event: MouseEvent): void => {
    if (!isSecondClick(event)) onStop?.();
  };
  const attach = (event: Event, files: FileList | null | undefined): void => {
    if (!files?.length) return;
    event.preventDefault();
    for (const file of files) attempt(draft.attach(file));
  };

  return (
    <div class="stack tight">
      <Problem>{sending.problem.value}</Problem>
      <div class="composer">
        <Attachments draft={draft} />
        <textarea
          ref={box}
          rows={1}
          aria-label={words.label}
          placeholder={onStop ? words.placeholderBusy : words.placeholder}
          value={draft.text.value}
          onInput={(event) => set(draft.text)(event.currentTarget.value)}
          onKeyDown={onKeyDown}
          // Text that is copied from a document often comes with a picture of itself.
          onPaste={(event) =>
            event.clipboardData?.getData('text/plain') || attach(event, event.clipboardData?.files)
          }
          onDrop={(event) => attach(event, event.dataTransfer?.files)}
        />
        <div class="toolbar">
          <input
            ref={picker}
            type="file"
            multiple
            hidden
            onChange={(event) => {
              attach(event, event.currentTarget.files);
              event.currentTarget.value = '';
            }}
          />
          <IconButton icon={Paperclip} label={words.attach} onClick={() => picker.current?.click()} />
          <AgentSettings settings={settings} onConfigure={onConfigure} />
          {children}
          {onStop && <IconButton class="stop" icon={Square} label={words.stop} onClick={stop} />}
          {(!onStop || draft.isReady.value) && (
            <IconButton
              class="send"
              icon={onStop ? ListPlus : ArrowUp}
              label={onStop ? words.queue : words.send}
              disabled={!draft.isReady.value || sending.isBusy.value}
              onClick={() => send('queue')}
            />
          )}
        </div>
      </div>
    </div>
  );
}
