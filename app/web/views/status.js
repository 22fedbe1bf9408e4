// Displays request delays, authentication errors and server errors.

import { getElement } from "../dom.js";

export function renderRequestStatus(message) {
  getElement("request-status").textContent = message;
}

export function renderErrors(errors) {
  const authError = errors.find((error) => error.isUnauthorized);
  const keyForm = getElement("key-form");
  const wasHidden = keyForm.hidden;
  keyForm.hidden = !authError;
  getElement("key-error").textContent = authError?.message ?? "";
  if (authError && wasHidden) getElement("key").select();
  const serverError = errors.find((error) => error.isServerError);
  getElement("server-error").hidden = !serverError;
  getElement("server-error-text").textContent = serverError?.message ?? "";
}
