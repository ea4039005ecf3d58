// The sign-in page. The API key is stored in `sessionStorage`.
"use strict";

/**
 * Renders the form. `authError` is why the previous key was rejected; `onSuccess` receives the `access`
 * response.
 */
function renderSignInPage(authError, onSuccess) {
  const keyInput = h("input", { type: "password", required: true, autocomplete: "off" });
  const errorContainer = h("div", authError && renderError(authError));
  const submit = guardReentry(
    async () => {
      const key = keyInput.value.trim();
      if (!/^[!-~]+$/.test(key))
        throw new Error("invalid key format; paste the one that afresh key add printed");
      const access = await sendRequest("access", { key });
      sessionStorage.setItem(API_KEY_STORAGE_KEY, key);
      onSuccess(access);
    },
    (error) => setChildren(errorContainer, renderError(error)),
  );
  return renderForm(
    "card.stack.sign-in",
    submit,
    h(
      "div",
      h("h1", "Sign in"),
      h("p.muted", "This server needs a key. It is kept until you close this tab."),
    ),
    renderField("Key", keyInput),
    errorContainer,
    h("button.primary", "Sign in"),
    h("p.muted.small", "The server's administrator creates one with ", h("code", "afresh key add NAME"), "."),
  );
}
