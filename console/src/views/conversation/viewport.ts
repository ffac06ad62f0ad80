/**
 * The scroll position of a conversation whose content changes size above and below the reader. It either follows
 * the end or holds one element still. Safari has no scroll anchoring, so the browsers' own is turned off.
 */

import { signal } from '@preact/signals';

const END_SLACK_PX = 4;
/** How far from the view a stretch of turns is already drawn. */
const NEAR_PX = 1500;

export class Viewport {
  readonly isFollowing = signal(true);
  private scroller?: HTMLElement;
  private anchor?: { element: Element; top: number };
  private lastScrollTop = 0;
  private nearness?: IntersectionObserver;
  private readonly watchers = new Map<Element, (isNear: boolean) => void>();

  attach(scroller: HTMLElement): () => void {
    this.scroller = scroller;
    const life = new AbortController();
    scroller.addEventListener('scroll', () => this.scrolled(scroller), {
      passive: true,
      signal: life.signal,
    });
    // What the reader unfolds should open downwards from where it is.
    scroller.addEventListener('click', (event) => this.clicked(event), {
      capture: true,
      signal: life.signal,
    });
    const sizes = new ResizeObserver(() => this.resized(scroller));
    for (const element of [scroller, ...scroller.children]) sizes.observe(element);
    this.nearness = new IntersectionObserver(
      (entries) => {
        for (const entry of entries) this.watchers.get(entry.target)?.(entry.isIntersecting);
      },
      { root: scroller, rootMargin: `${NEAR_PX}px 0px` },
    );
    for (const element of this.watchers.keys()) this.nearness.observe(element);
    this.resized(scroller);
    return () => {
      life.abort();
      sizes.disconnect();
      this.nearness?.disconnect();
    };
  }

  watchNearness(element: Element, onChange: (isNear: boolean) => void): () => void {
    this.watchers.set(element, onChange);
    this.nearness?.observe(element);
    return () => {
      this.watchers.delete(element);
      this.nearness?.unobserve(element);
    };
  }

  follow(): void {
    this.isFollowing.value = true;
    if (this.scroller) this.resized(this.scroller);
  }

  /** Brings `target` a third of the way down the view, and holds `element` still from then on. */
  reveal(element: Element, target: Element | Range): void {
    const { scroller } = this;
    if (!scroller) return;
    this.isFollowing.value = false;
    this.scrollTo(scroller, topOf(scroller, target) - scroller.clientHeight / 3);
    this.anchor = { element, top: topOf(scroller, element) };
  }

  private clicked({ target }: Event): void {
    const control = target instanceof Element && target.closest('.fold-head, .show-all');
    const turn = control ? control.closest('.turn') : null;
    if (!turn || !this.scroller) return;
    this.isFollowing.value = false;
    this.anchor = { element: turn, top: topOf(this.scroller, turn) };
  }

  private scrolled(scroller: HTMLElement): void {
    if (scroller.scrollTop === this.lastScrollTop) return;
    if (isAtEnd(scroller)) this.isFollowing.value = true;
    else if (scroller.scrollTop < this.lastScrollTop) this.isFollowing.value = false;
    this.lastScrollTop = scroller.scrollTop;
    if (this.isFollowing.peek()) {
      this.anchor = undefined;
      return;
    }
    // A scroll is reported before a resize of the same frame.
    this.holdAnchor(scroller);
    const element = firstInView(scroller, '.turn') ?? firstInView(scroller, '.stretch');
    this.anchor = element && { element, top: topOf(scroller, element) };
  }

  private resized(scroller: HTMLElement): void {
    if (this.isFollowing.peek()) {
      this.anchor = undefined;
      this.scrollTo(scroller, scroller.scrollHeight);
    } else {
      this.holdAnchor(scroller);
      this.isFollowing.value = isAtEnd(scroller);
    }
  }

  private holdAnchor(scroller: HTMLElement): void {
    if (!this.anchor?.element.isConnected) return;
    const shift = topOf(scroller, this.anchor.element) - this.anchor.top;
    if (Math.abs(shift) < 1) return;
    this.anchor.top += shift;
    this.scrollTo(scroller, this.lastScrollTop + shift);
  }

  private scrollTo(scroller: HTMLElement, top: number): void {
    scroller.scrollTop = top;
    this.lastScrollTop = scroller.scrollTop;
  }
}

const isAtEnd = ({ scrollHeight, scrollTop, clientHeight }: HTMLElement): boolean =>
  scrollHeight - scrollTop - clientHeight <= END_SLACK_PX;

/** From the top of the content, wherever that is scrolled to. */
const topOf = (scroller: HTMLElement, target: Element | Range): number =>
  target.getBoundingClientRect().top - scroller.getBoundingClientRect().top + scroller.scrollTop;

function firstInView(scroller: HTMLElement, selector: string): Element | undefined {
  const view = scroller.getBoundingClientRect();
  return [...scroller.querySelectorAll(selector)].find((element) => {
    const { top, bottom } = element.getBoundingClientRect();
    return bottom > view.top && top < view.bottom;
  });
}
