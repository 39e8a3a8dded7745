// Stands in for the camera. It shows the next picture only when the page has taken the last, and stamps them
// at 25 fps, so that a busy computer loses no frame.
(() => {
  const canvas = document.createElement("canvas");
  const puppet = (window.puppet = { rest: [], queue: [], shown: 0, unsent: 0, error: null, track: null });
  const decode = (jpeg) => createImageBitmap(new Blob([Uint8Array.from(atob(jpeg), (c) => c.charCodeAt(0))]));
  puppet.show = async (frames, rest) => {
    const [first, then] = await Promise.all([frames, rest].map((jpegs) => Promise.all(jpegs.map(decode))));
    puppet.queue.push(...first);
    puppet.rest = then;
  };
  const advance = () => {
    const picture = puppet.queue.shift() ?? puppet.rest[puppet.shown % puppet.rest.length];
    if (picture) [canvas.width, canvas.height] = [picture.width, picture.height];
    const context = canvas.getContext("2d");
    picture ? context.drawImage(picture, 0, 0) : context.fillRect(0, 0, canvas.width, canvas.height);
    puppet.shown += 1;
  };
  navigator.mediaDevices.getUserMedia = async () => {
    if (puppet.error) throw new DOMException("as the browser words it", puppet.error);
    advance();
    const stream = canvas.captureStream();
    [puppet.track] = stream.getVideoTracks();
    return stream;
  };
  const { drawImage } = CanvasRenderingContext2D.prototype, realFetch = fetch;
  CanvasRenderingContext2D.prototype.drawImage = function (source, ...place) {
    drawImage.call(this, source instanceof HTMLVideoElement ? canvas : source, ...place);
  };
  let asking = 0;
  window.fetch = (...request) => {
    asking += 1;
    puppet.unsent = 0;
    return realFetch(...request).finally(() => (asking -= 1));
  };
  let timer;
  HTMLVideoElement.prototype.cancelVideoFrameCallback = () => clearTimeout(timer);
  HTMLVideoElement.prototype.requestVideoFrameCallback = function wait(callback) {
    const step = () => (advance(), (puppet.unsent += 1), callback(0, { mediaTime: puppet.shown / 25 }));
    return (timer = setTimeout(() => (asking || puppet.unsent > 25 ? wait(callback) : step()), 4));
  };
})();
