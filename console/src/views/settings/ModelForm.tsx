import { useSignal } from '@preact/signals';
import type { ProviderType } from '../../api/resources';
import { providers } from '../../api/rest';
import { t } from '../../i18n';
import { useConnection } from '../../state/connection';
import { addModel } from '../../state/models';
import { Form, Problem, Spinner } from '../../ui/controls';
import { Field, Select } from '../../ui/fields';
import { set, useAction } from '../../ui/hooks';
import { announce } from '../../ui/Toasts';

const TYPES: ProviderType[] = ['openai', 'openai_responses', 'anthropic', 'google-genai', 'kimi'];

export function ModelForm({ onTesting }: { onTesting?(isTesting: boolean): void }) {
  const [connection, action, words] = [useConnection(), useAction(), t().models];
  const type = useSignal<ProviderType>('openai');
  const [address, key, name, window] = [useSignal(''), useSignal(''), useSignal(''), useSignal('128000')];

  const add = async (): Promise<void> => {
    const isFirst = !connection.models.value?.length;
    onTesting?.(true);
    try {
      const alias = await addModel({
        type: type.value,
        base_url: address.value.trim(),
        api_key: key.value.trim(),
        models: [{ model: name.value.trim(), max_context_size: Number(window.value) }],
      });
      if (isFirst) await providers.setDefault(alias);
      announce(words.works(name.value.trim()));
      key.value = name.value = '';
    } finally {
      await connection.refreshModels().finally(() => onTesting?.(false));
    }
  };

  return (
    <Form class="card stack" onSubmit={() => action.run(add)}>
      <Select
        label={words.api}
        value={type.value}
        choices={TYPES}
        name={(one) => words.types[one]}
        onChange={set(type)}
      />
      <Field label={words.address} hint={words.addressHint} type="url" value={address} />
      <Field label={words.key} hint={words.keyHint} type="password" value={key} />
      <div class="pair">
        <Field label={words.name} value={name} required />
        <Field label={words.window} value={window} pattern="[1-9][0-9]*" required />
      </div>
      <Problem>{action.problem.value}</Problem>
      <button type="submit" class="button primary" disabled={action.isBusy.value}>
        {action.isBusy.value && <Spinner />}
        {action.isBusy.value ? words.testing : words.add}
      </button>
    </Form>
  );
}
