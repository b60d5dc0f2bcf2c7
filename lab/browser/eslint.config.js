// Run from the top of the checkout.
import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error", "no-var": "error", "no-eval": "error", "no-implied-eval": "error" } },
  { files: ["lab/**"], languageOptions: { globals: { ...globals.node, document: "readonly" } } },
  {
    files: ["crates/**"],
    languageOptions: { sourceType: "script", globals: globals.browser },
    rules: {
      // The scripts share one scope, which only the type checker sees whole.
      "no-undef": "off",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "write"].map((property) => ({
          property,
          message: "Text from a job must never become markup.",
        })),
      ],
    },
  },
];
