// Boxes that tell of a problem.
import { address } from "./api.js";
import { html } from "./dom.js";

export const notice = (tone, ...content) => html("div", { class: `notice ${tone}` }, content);
export const link = (path, text) => path && html("a", { href: address(path) }, text);

export function complaint(error) {
  const signIn = `api/v2/auth/login?${new URLSearchParams({ next: location.pathname + location.search })}`;
  return html("div", { class: "notice failed", role: "alert" }, `${error.message} `, error.isSignedOut && link(signIn, "Sign in again"));
}
