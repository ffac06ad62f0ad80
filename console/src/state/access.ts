/** Who the user is. */

import { batch, computed, effect, signal } from '@preact/signals';
import { messageOf, refused, token } from '../api/http';
import type { Identity } from '../api/resources';
import { server } from '../api/rest';
import { replace } from '../router';
import { forgetAll, remember, whenForgotten } from '../storage';

const RETRY_MS = 2000;

export const identity = signal<Identity>();
/** Why the server has not yet said who the user is. */
export const obstacle = signal('');
/** The credential that was turned down was one that the user gave. */
export const wasRejected = signal(false);

export const mayOperate = computed(() => identity.value !== undefined && identity.value.role !== 'viewer');
export const isAdmin = computed(() => identity.value?.role === 'admin');

/** A browser can give a socket its credential only as a subprotocol, which allows just these characters. */
export const isSendable = (credential: string): boolean => /^[\w!#$%&'*+.^`|~-]+$/.test(credential);

let retry: number | undefined;

async function identify(): Promise<void> {
  clearTimeout(retry);
  const credential = token.peek();
  try {
    const found = await server.whoami();
    if (credential !== token.peek()) return;
    remember('localStorage', 'token', credential);
    identity.value = found;
    obstacle.value = '';
  } catch (error) {
    if (refused.peek()) return;
    obstacle.value = messageOf(error);
    retry = setTimeout(identify, RETRY_MS);
  }
}

export function signIn(credential: string): void {
  batch(() => {
    identity.value = undefined;
    token.value = credential;
    refused.value = false;
  });
  void identify();
}

export function signOut(): void {
  remember('localStorage', 'token', '');
  // The drafts are there.
  forgetAll('sessionStorage');
  // A new page holds nothing of this user's.
  location.reload();
}

/** Takes `#token=…` out of the address, so that it is not bookmarked or shared with it. */
function takeTokenFromAddress(): string | undefined {
  const given = /^#token=([^&]*)/.exec(location.hash)?.[1];
  if (given === undefined) return undefined;
  replace({ view: 'new' });
  return isSendable(given) ? given : undefined;
}

export function startAccess(): void {
  effect(() => {
    if (!refused.value) return;
    wasRejected.value = token.peek() !== '';
    identity.value = undefined;
  });
  addEventListener('hashchange', () => {
    const given = takeTokenFromAddress();
    if (given) signIn(given);
  });
  whenForgotten('token', signOut);
  signIn(takeTokenFromAddress() ?? token.peek());
}
