<?php
// Answers /<source>/<name>... with the values that PHP finds there, in hex, one to a line.

function show($value, array $names): void {
    foreach ($names as $name) {
        $value = is_array($value) ? $value[$name] ?? null : null;
    }
    if (is_string($value)) {
        echo bin2hex($value), "\n";
    } elseif (is_array($value) && array_is_list($value)) {
        foreach ($value as $item) {
            show($item, []);
        }
    }
}

$names = explode('/', trim(explode('?', $_SERVER['REQUEST_URI'])[0], '/'));
switch (array_shift($names)) {
    case 'body':
        show($_POST, $names);
        show(json_decode(file_get_contents('php://input'), true), $names);
        // The query string counts for a body field too.
    case 'query':
        show($_GET, $names);
        break;
    case 'cookie':
        show($_COOKIE, $names);
        break;
    case 'basic':
        show(isset($_SERVER['PHP_AUTH_USER']) ? $_SERVER['PHP_AUTH_USER'] . ':' . ($_SERVER['PHP_AUTH_PW'] ?? '') : null, []);
}
