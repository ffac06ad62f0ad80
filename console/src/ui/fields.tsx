import type { Signal } from '@preact/signals';
import type { ComponentChildren } from 'preact';
import { useId, useLayoutEffect, useRef } from 'preact/hooks';
import { set } from './hooks';

interface InputProps {
  value: Signal<string>;
  type?: 'text' | 'password' | 'url' | 'search';
  id?: string;
  placeholder?: string;
  required?: boolean;
  pattern?: string;
  list?: string;
  /** Takes the focus when it appears. */
  focused?: boolean;
  'aria-label'?: string;
  'aria-describedby'?: string;
}

export function Input({ value, focused, type = 'text', ...rest }: InputProps) {
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    if (focused) input.current?.focus();
  }, [focused]);
  return (
    <input
      ref={input}
      // Preact's types tie the allowed roles to one literal type, though no role is set here.
      type={type as 'text'}
      value={value.value}
      onInput={(event) => {
        value.value = event.currentTarget.value;
      }}
      autocomplete="off"
      autocapitalize="off"
      spellcheck={false}
      {...rest}
    />
  );
}

export function Field({ label, hint, ...input }: InputProps & { label: string; hint?: ComponentChildren }) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <Input id={id} aria-describedby={hint ? `${id}-hint` : undefined} {...input} />
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

interface SelectProps<Choice> {
  label: string;
  value: Choice;
  choices: readonly Choice[];
  name?(choice: Choice): string;
  onChange(choice: Choice): void;
  /** Shows only the choice, for use in a toolbar. */
  bare?: boolean;
}

export function Select<Choice extends string>(props: SelectProps<Choice>) {
  const { label, value, choices, name = String, onChange, bare } = props;
  const id = useId();
  return (
    <div class={bare ? 'bare-select' : 'field'}>
      <label for={id} class={bare ? 'unseen' : undefined}>
        {label}
      </label>
      <select
        id={id}
        title={bare ? label : undefined}
        value={value}
        onChange={(event) => onChange(choices[event.currentTarget.selectedIndex] ?? value)}
      >
        {choices.map((choice) => (
          <option key={choice} value={choice}>
            {name(choice)}
          </option>
        ))}
      </select>
    </div>
  );
}

export function Checkbox({ label, checked }: { label: string; checked: Signal<boolean> }) {
  return (
    <label class="checkbox">
      <input type="checkbox" checked={checked.value} onChange={() => set(checked)(!checked.value)} />
      {label}
    </label>
  );
}
