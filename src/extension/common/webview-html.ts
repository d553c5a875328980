import * as vscode from 'vscode';

export const getTabIconUri = (extensionUri: vscode.Uri): vscode.Uri =>
  vscode.Uri.joinPath(extensionUri, 'media', 'icon.png');

/** Loads `dist/pages/PAGE.js` into `webview`. The content security policy allows only bundled files and data: images. */
export function loadWebviewPage(
  webview: vscode.Webview,
  extensionUri: vscode.Uri,
  page: 'chat' | 'swarm' | 'usage',
): void {
  const pagesDirectory = vscode.Uri.joinPath(extensionUri, 'dist', 'pages');
  const getAssetUri = (name: string): vscode.Uri => webview.asWebviewUri(vscode.Uri.joinPath(pagesDirectory, name));
  const nonce = crypto.randomUUID();
  const contentSecurityPolicy = [
    "default-src 'none'",
    `script-src 'nonce-${nonce}'`,
    `style-src ${webview.cspSource}`,
    `font-src ${webview.cspSource}`,
    'img-src data:',
    "base-uri 'none'",
    "form-action 'none'",
  ].join('; ');
  webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [pagesDirectory] };
  webview.html = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${contentSecurityPolicy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Roundhouse</title>
<link rel="stylesheet" href="${getAssetUri(`${page}.css`)}">
</head>
<body><script type="module" nonce="${nonce}" src="${getAssetUri(`${page}.js`)}"></script></body>
</html>`;
}
