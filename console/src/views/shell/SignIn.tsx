import { useSignal } from '@preact/signals';
import { t } from '../../i18n';
import { isSendable, signIn, wasRejected } from '../../state/access';
import { Form, Problem } from '../../ui/controls';
import { Field } from '../../ui/fields';

export function SignIn() {
  const [credential, isUnsendable] = [useSignal(''), useSignal(false)];
  const words = t().signIn;
  const submit = (): void => {
    const given = credential.value.trim();
    isUnsendable.value = !isSendable(given);
    if (!isUnsendable.value) signIn(given);
  };
  const hint = (
    <>
      {words.hint} <code>~/.myelin/server.token</code>
    </>
  );
  return (
    <main class="sign-in">
      <Form class="card stack" onSubmit={submit}>
        <img src="icon.svg" alt="" width={40} height={40} />
        <h1>{words.title}</h1>
        <Field label={words.token} hint={hint} type="password" value={credential} required focused />
        <Problem>{isUnsendable.value ? words.unsendable : wasRejected.value && words.rejected}</Problem>
        <button type="submit" class="button primary">
          {words.submit}
        </button>
      </Form>
    </main>
  );
}
