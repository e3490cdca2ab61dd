// Answers /<source>/<name>... with the values that Express finds there, in hex, one to a line.
const busboy = require('busboy');
const cookieParser = require('cookie-parser');
const express = require('express');
const qs = require('qs');

function multipart(request, response, next) {
  if (!request.is('multipart')) return next();
  const fields = [];
  let finished = false;
  const finish = () => {
    if (finished) return;
    finished = true;
    request.body = qs.parse(new URLSearchParams(fields).toString());
    next();
  };
  request.pipe(busboy({ headers: request.headers }))
    .on('field', (name, value) => fields.push([name, value]))
    .on('file', (name, file) => file.on('error', finish).resume())
    .on('error', finish)
    .on('close', finish);
}

function basicLogin(request) {
  const [scheme, token] = (request.headers.authorization ?? '').split(/ +/);
  return /^basic$/i.test(scheme) && token ? Buffer.from(token, 'base64').toString() : undefined;
}

express()
  .use(express.urlencoded({ extended: true, limit: '2mb' }), express.json({ limit: '2mb' }), multipart, cookieParser())
  .use((error, request, response, next) => next())
  .use((request, response) => {
    const [source, ...names] = request.path.split('/').slice(1);
    const roots = { body: [request.body, request.query], query: [request.query], cookie: [request.cookies], basic: [basicLogin(request)] }[source];
    const seen = roots.map((root) => names.reduce((value, name) => value?.[name], root)).flat(Infinity);
    response.send(seen.filter((value) => typeof value === 'string').map((value) => Buffer.from(value).toString('hex') + '\n').join(''));
  })
  .listen(process.env.PORT, '127.0.0.1');
