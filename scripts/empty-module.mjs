// Replaces packages that Transformers.js imports but never calls in Node.
export default {};
